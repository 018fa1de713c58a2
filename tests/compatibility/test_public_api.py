"""A program written against an earlier release finds every name, and can make every call."""

import public_api
import pytest
import snapshot


def test_no_promise_is_broken():
    absent, broken = public_api.absent_modules(), {}
    for key, old in snapshot.promised().items():
        if key.partition(":")[0] not in absent:
            broken[key] = snapshot.breaks(old, public_api.signature(snapshot.find(key)))
    assert len(broken) > 900 and not {key: found for key, found in broken.items() if found}


def test_new_names_and_arguments_are_in_the_snapshot():
    """If they are meant to be public, run snapshot.py."""
    assert not snapshot.current().items() - snapshot.promised().items()


@pytest.mark.parametrize(
    "old, new, is_compatible",
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3, **e)", True),
        ("(a, /, *, b=1)", "(x, b=1)", True),
        ("(a)", "(a=0)", True),
        ("(a, b=1)", "(a)", False),
        ("(a, b=1)", "(a, b=2)", False),
        ("(a, b=1)", "(a, b)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a, b)", "(b, a)", False),
        ("(a)", "(a, /)", False),
        ("(a)", "(a, *, b)", False),
        ("(*a)", "(a=0)", False),
        ("(a)", "", False),
    ],
)
def test_what_counts_as_a_break(old, new, is_compatible):
    assert (not snapshot.breaks(old, new)) == is_compatible
