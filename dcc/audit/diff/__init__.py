"""`diff`: what differs between two runs, and why."""
