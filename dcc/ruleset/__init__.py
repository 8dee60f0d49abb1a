"""The rule file: reading, validating and writing it, and its JSON Schema."""
