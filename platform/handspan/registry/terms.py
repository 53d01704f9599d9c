"""Telling a user, as a model leaves their hands, that its terms may not allow what they mean to do."""

import re

from handcore.lineage import Lineage
from handspan.env.console import say

_UNKNOWN = re.compile(r"not stated|unstated|unknown|publisher's terms", re.IGNORECASE)
_NON_COMMERCIAL = re.compile(r"\bnc\b|\bno[nt]?[- ]?(for )?commercial|research|academic", re.IGNORECASE)


def warn_of_terms(model: str, lineage: Lineage) -> None:
    if limited := [one for one in lineage.licences if _NON_COMMERCIAL.search(one)]:
        say(f"note: {model} learned from data or weights under non-commercial terms: {'; '.join(limited)}")
    if unknown := [one for one in lineage.licences if _UNKNOWN.search(one) and one not in limited]:
        say(
            f"note: {model} learned from data or labels whose terms are unknown: {'; '.join(unknown)}. "
            "Find them out before you share it; `ingest --licence` records them."
        )
