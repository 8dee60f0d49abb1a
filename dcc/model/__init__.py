"""Frozen values and the meaning of a cell. Nothing here does I/O."""
