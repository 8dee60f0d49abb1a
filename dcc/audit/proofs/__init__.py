"""`verify` proves that the audit log is complete, and `rerun` that the rules give the output."""
