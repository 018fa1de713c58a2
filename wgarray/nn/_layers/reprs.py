"""Helpers for the layers' `extra_repr` methods."""

from __future__ import annotations


def format_settings(module: object, names: str = "", **defaults: object) -> list[str]:
    """Return `name=value` for some of a module's attributes.

    Those in `names`, which are separated by spaces, are always shown. Those in `defaults` follow,
    if they differ from their defaults.
    """
    changed = [name for name, default in defaults.items() if getattr(module, name) != default]
    return [f"{name}={getattr(module, name)!r}" for name in names.split() + changed]


def comma_separated(*parts: object) -> str:
    return ", ".join(map(str, parts))
