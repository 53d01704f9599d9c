"""`handspan predict` and its writers."""
