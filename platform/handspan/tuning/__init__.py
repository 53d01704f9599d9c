"""Campaigns, on Ray Tune or in local processes: searches, and ablations with error bars."""
