"""The hand finder: a small network that marks the centre and the size of every hand in a picture."""
