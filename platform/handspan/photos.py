"""The name under which stored MLflow versions import the picture decoder."""

from handspan.media.photos import decode_photo

__all__ = ["decode_photo"]
