"""The SQLite store of what monitor runs and pipeline runs found."""
