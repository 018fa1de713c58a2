"""The header and the checks that the state dicts of optimizers, schedules and scalers share.

Each state dict has a "version" and a "kind". Every later release must read every version.
"""

from __future__ import annotations

from collections.abc import (
    Callable,
    Iterable,
    Mapping,
)
from typing import Any

from wgarray.nn.optim._jit_state import require_untraced

VERSION = 1


def with_header(kind: str, **contents: object) -> dict[str, Any]:
    """Return a state dict of a kind, with the current version and some contents."""
    return {"version": VERSION, "kind": kind, **contents}


def faults_of(check: Callable[..., object], *arguments: object) -> list[str]:
    """Call a setting's check, and return a list of its error message, or else an empty one."""
    try:
        check(*arguments)
    except (TypeError, ValueError, NotImplementedError) as error:
        return [str(error)]
    return []


def raise_faults(kind: str, faults: list[str]) -> None:
    """Raise a ValueError that lists the faults of a state dict, if there are any."""
    if faults:
        raise ValueError("\n  ".join([f"the state dict does not fit this {kind}:", *faults]))


def check_header(state: object, kind: str, keys: Iterable[str]) -> None:
    """Raise unless a state dict is of this kind, has these keys, and can be read."""
    require_untraced("load_state_dict")
    if not isinstance(state, Mapping):
        raise TypeError(f"a state dict is a mapping, not a {type(state).__name__}")
    version = state.get("version")
    if not isinstance(version, int):
        raise_faults(kind, ["it has no version, so it is not from wgarray's state_dict"])
    elif version > VERSION:
        raise_faults(kind, [f"it has version {version}, from a newer wgarray; upgrade to read it"])
    if state.get("kind") != kind:
        raise_faults(kind, [f"it is for {state.get('kind')}"])
    raise_faults(kind, [f"{key!r} is missing" for key in keys if key not in state])
