"""Detect, plan and apply, over partitions."""
