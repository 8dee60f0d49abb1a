"""A slow and obvious model of dcc, one record at a time, that shares no code with it."""
