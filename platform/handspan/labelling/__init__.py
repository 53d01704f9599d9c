"""Footage to datasets: calibrating a rig, labelling, and correcting the labels."""
