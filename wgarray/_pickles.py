"""The one private module that pickles name. It serves whatever is marked with `_names.stable`."""

from wgarray._names import stable_names


def __getattr__(name: str) -> object:
    if name not in stable_names and not name.startswith("__"):
        import wgarray.nn  # noqa: F401 (it marks more names, and `import wgarray` leaves it out)
    if name not in stable_names:
        raise AttributeError(f"wgarray has no {name!r}; was it pickled by a newer version?")
    return stable_names[name]
