"""A program written against a release keeps working: names may be added, never removed or changed.

Each file in `cases/released` is what `surface.py` printed for a release. A new release adds a file.
"""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import CASES


@pytest.fixture(scope="module")
def today():
    return yaml.safe_load(subprocess.check_output([sys.executable, Path(__file__).with_name("surface.py")]))


def positional(arguments):
    return arguments[: arguments.index("*")] if "*" in arguments else arguments


def same(old, new):
    """A required argument may become optional, and one whose default was not stated may state it."""
    name, _, default = old.partition("=")
    if name.startswith("*"):
        return new.count("*") == name.count("*") and new != "*"
    return old == new or (not default and new.startswith(f"{name}="))


def breaks(released, present):
    """The arguments for which a call that worked would now fail, or mean something else."""
    if released is None or present is None:
        return [] if released == present else ["called" if released is None else "not called"]
    places = positional(present)
    broken = [
        old
        for place, old in enumerate(positional(released))
        if place >= len(places) or not same(old, places[place])
    ]
    keywords = released[len(positional(released)) + 1 :]
    broken += [old for old in keywords if not any(same(old, new) for new in present)]
    required = [new for new in present if "=" not in new and not new.startswith("*")]
    return broken + [new for new in required if new not in released]


@pytest.mark.parametrize("release", sorted((CASES / "released").iterdir()), ids=lambda path: path.stem)
def test_nothing_that_was_released_is_removed_or_changed(today, release):
    released = yaml.safe_load(release.read_text("utf-8"))
    present = today["surface"]
    assert [name for name in released if name not in present] == []
    assert {name: broken for name in released if (broken := breaks(released[name], present[name]))} == {}


def test_every_public_name_method_and_property_has_a_docstring(today):
    assert today["undocumented"] == []


@pytest.mark.parametrize(
    ("present", "allowed"),
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 new=0 c=2 * other=0", True),
        ("a b=1", False),
        ("a * b=1 c=2", False),
        ("a new=0 b=1 * c=2", False),
        ("a b=5 * c=2", False),
        ("a b=1 * c", False),
        ("a b=1 * c=2 new", False),
        ("renamed b=1 * c=2", False),
    ],
)
def test_only_additions_count_as_compatible(present, allowed):
    assert (breaks(["a", "b=1", "*", "c=2"], present.split()) == []) == allowed
