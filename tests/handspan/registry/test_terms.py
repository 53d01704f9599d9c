import pytest

from handspan.registry.terms import warn_of_terms
from helpers import trained_on


@pytest.mark.parametrize(
    ("licence", "said"),
    [
        *((one, "non-commercial") for one in ("CC BY-NC-SA 4.0", "cc-by-nc-4.0", "no commercial use", "NonCommercial")),
        *((one, "unknown") for one in ("not stated", "CC0-1.0, over photos of unstated licence")),
        *((one, None) for one in ("CC0-1.0", "Apache-2.0", "NCSA", "commercial use allowed")),
    ],
)
def test_limited_and_unknown_terms_are_named(capsys, licence, said):
    warn_of_terms("mine", trained_on(licence))
    note = capsys.readouterr().err
    assert (said in note and licence in note) if said else not note, note
