"""What help says about waiting for the device is what the functions do."""

import pytest
import waits

from wgarray._help.waits import ALWAYS, SOMETIMES


@pytest.mark.slow
def test_the_table_of_waits_is_up_to_date(allow_fallback):
    """If a function was meant to change, run waits.py."""
    assert waits.measure() == (ALWAYS, SOMETIMES)


@pytest.mark.parametrize(
    "name, expected", [("unique", {True}), ("where", {True, False}), ("cumsum", {False})]
)
def test_waiting_is_noticed(name, expected):
    assert set(waits.waits_of(name)) == expected
