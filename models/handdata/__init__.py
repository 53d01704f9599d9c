"""Labelled data without torch: samples, augmentation, rendering, metrics and protocols."""
