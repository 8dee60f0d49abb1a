"""`trace`: what happened to one record or one cell."""
