"""Stores and compares: the manifest, the run folder and its proofs."""
