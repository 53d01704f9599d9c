"""The hand detector: a small network that marks the centre and the size of every hand in a picture."""
