"""The rule file: loading and validation."""
