"""Campaigns on Ray Tune: searches, and ablations with error bars."""
