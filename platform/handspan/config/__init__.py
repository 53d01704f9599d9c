"""The typed config, and the recipes that fill it."""
