"""Scoring models on stored datasets."""
