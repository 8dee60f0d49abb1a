"""What a cell's text means: numbers, dates, their formats and types."""
