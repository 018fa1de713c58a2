"""Seeded random programs, checked against NumPy. `python -m tests.fuzz --help` is the command."""

from .cases import Case, generate
from .running import check, difference
from .shrinking import assert_agrees, shrink

__all__ = ["Case", "assert_agrees", "check", "difference", "generate", "shrink"]
