"""`diff`: what changed between two sets of drives, where, and why."""
