"""Which names are safe, and how names sort."""

import re

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"  # safe as one step of a path, and inside a URI


def natural_key(name: object) -> str:
    """Sorts frame2 before frame10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(name))
