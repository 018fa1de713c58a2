"""x"""

from typing import Any


def format_settings(module: Any, names: str = "", **defaults: Any) -> list[str]:
    """`name=value` for some attributes, and then for those that differ from their defaults."""
    changed = [name for name, default in defaults.items() if getattr(module, name) != default]
    return [f"{name}={getattr(module, name)!r}" for name in names.split() + changed]


def comma_separated(*parts: Any) -> str:
    return ", ".join(map(str, parts))
