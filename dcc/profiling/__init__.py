"""Proposes a first rule file from what a table holds."""
