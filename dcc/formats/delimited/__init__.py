"""Delimited text: find the layout, cut it into blocks, read cells, splice changes."""
