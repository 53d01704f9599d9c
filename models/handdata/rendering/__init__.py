"""Seeded pictures of a rigged hand, with exact labels."""
