"""Whole jobs, put together from the engine, the audit and the reports."""
