"""Delimited and fixed-width text, which is indexed and spliced instead of parsed and printed."""
