"""A finished run: its manifest and folder, its proofs, and the ways to look into it."""
