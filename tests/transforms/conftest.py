"""The fixture that the tests of `jit`'s guard share."""

import sys

import pytest
from fuzz.surroundings import hook_taken


@pytest.fixture(params=["lines", "calls"])
def hook(request):
    """Run a test as usual, and as under a debugger. Give whether jit sees single lines."""
    with hook_taken(request.param == "calls"):
        yield sys.gettrace() is None
