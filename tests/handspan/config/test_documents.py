"""The limits of a YAML document."""

import pytest

from handcore.errors import InputError
from handspan.config.documents import merged, parse_overrides, read_document
from helpers import ingested, write

ALIASES = "k0: &k0 [a, a]\n" + "".join(f"k{n}: &k{n} [{f'*k{n - 1}, ' * 9}]\n" for n in range(1, 12))
DEEP_BY_ALIASES = "k0: &k0 [a]\n" + "".join(f"k{n}: &k{n} [*k{n - 1}]\n" for n in range(1, 50))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIASES, "over 10000 keys and values"),
        ("".join(f"{n}: 1\n" for n in range(20_000)), "over 10000 keys and values"),
        ("a: " + "[" * 5000, "over 32 levels deep"),
        (DEEP_BY_ALIASES, "over 32 levels deep"),
        ("a: &a [*a]", "an alias inside its own anchor"),
        ("a: " + "b" * 200_000, "larger than the limit of 200 kB"),
        ("a: 1\na: 2", "'a' is given twice"),
        ("? [a]\n: 1", "not valid YAML"),
    ],
    ids=range(8),
)
def test_a_recipe_or_a_yolo_file_past_a_limit_is_refused(tmp_path, text, cause):
    path = write(tmp_path / "data.yaml", text)
    with pytest.raises(InputError, match=rf"data\.yaml .*{cause}"):
        read_document(str(path), "recipe")
    with pytest.raises(InputError, match=rf"data\.yaml .*{cause}"):
        ingested("yolo", path)


def test_a_dotted_key_counts_as_nesting():
    with pytest.raises(InputError, match="over 32 levels deep"):
        merged({}, parse_overrides(["a." * 5000 + "a=1"]))


def test_aliases_within_the_limits_work(tmp_path):
    document, _ = read_document(str(write(tmp_path / "a.yaml", "a: &x {b: [1, ~]}\nc: *x")), "recipe")
    assert document == {"a": {"b": ["1", None]}, "c": {"b": ["1", None]}}
