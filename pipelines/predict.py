#!/usr/bin/env python3
"""`handspan predict` as a Ray job, with the same arguments."""

from _checkout import run

if __name__ == "__main__":
    run("predict")
