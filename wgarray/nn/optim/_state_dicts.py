"""What the state dicts of optimizers, schedules and scalers have in common.

Each is a dict with a "version" and a "kind". Every later release must read every version.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from wgarray.nn.optim._jit_state import require_untraced

VERSION = 1


def with_header(kind: str, **contents: Any) -> dict[str, Any]:
    return {"version": VERSION, "kind": kind, **contents}


def faults_of(check: Callable[..., Any], *arguments: Any) -> list[str]:
    """What a check of a setting raises, if anything."""
    try:
        check(*arguments)
    except (TypeError, ValueError, NotImplementedError) as error:
        return [str(error)]
    return []


def raise_faults(kind: str, faults: list[str]) -> None:
    """Raise if there are any faults."""
    if faults:
        raise ValueError("\n  ".join([f"the state dict does not fit this {kind}:", *faults]))


def check_header(state: Any, kind: str, keys: Iterable[str]) -> None:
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
