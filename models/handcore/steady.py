"""The documented name of the tracker's smoothing settings."""

from handcore.smoothing import Smoothing

__all__ = ["Smoothing"]
