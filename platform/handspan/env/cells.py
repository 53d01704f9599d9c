"""Text for spreadsheets."""

import re


def escape_formula(text: str) -> str:
    """`text`, with an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]", text) else text
