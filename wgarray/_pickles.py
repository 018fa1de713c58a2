"""The one private module that pickles name. A name that has been kept here must stay for good."""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

Thing = TypeVar("Thing", bound=Callable[..., Any])

kept: dict[str, Any] = {}


def stable(thing: Thing) -> Thing:
    """Have pickles find a private function or class here, by its name, wherever it is defined."""
    if kept.setdefault(thing.__name__, thing) is not thing:
        raise ValueError(f"pickles already know another {thing.__name__}")
    thing.__module__ = __name__
    return thing


def __getattr__(name: str) -> Any:
    if name not in kept and not name.startswith("__"):
        importlib.import_module("wgarray.nn")  # which importing wgarray leaves out
    if name not in kept:
        raise AttributeError(f"wgarray has no {name!r}; was it pickled by a newer version?")
    return kept[name]
