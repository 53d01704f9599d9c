"""The documented name of the tracker's smoothing settings."""

from handcore.filters import Smoothing

__all__ = ["Smoothing"]
