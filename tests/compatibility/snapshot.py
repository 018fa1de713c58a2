"""The promised names and signatures. To add new ones to `public_api.txt`, where Dask is installed:

python tests/compatibility/snapshot.py
"""

import functools
import importlib
import inspect
import pathlib
import sys

HERE = pathlib.Path(__file__).parent
sys.path.append(str(HERE.parents[1] / "scripts"))

import public_api  # noqa: E402

PATH = HERE / "public_api.txt"
P = inspect.Parameter


def promised():
    """From "module:name" to a signature, which is empty for what is not called."""
    return {
        line.partition("(")[0]: "".join(line.partition("(")[1:])
        for line in PATH.read_text().splitlines()
    }


def find(key):
    module, _, name = key.partition(":")
    return functools.reduce(getattr, name.split("."), importlib.import_module(module))


def _parse(signature):
    names = {}
    exec(f"def f{signature}: pass", {"inf": float("inf"), "nan": "nan"}, names)
    return inspect.signature(names["f"]).parameters


def breaks(old, new):
    """The calls that one signature takes and another does not, or takes differently."""
    if not old or not new:
        return ["it can no longer be called"] if old else []
    old, new, found = _parse(old), _parse(new), []
    by_place, kinds = list(new.values()), {p.kind for p in new.values()}
    matched = set()
    for place, p in enumerate(old.values()):
        if p.kind in (P.VAR_POSITIONAL, P.VAR_KEYWORD):
            found += [f"{p} is gone"] * (p.kind not in kinds)
            continue
        q = new.get(p.name) if p.kind is P.KEYWORD_ONLY else (by_place[place:] or [None])[0]
        is_same = q is not None and (
            (q.kind is p.kind or q.kind is P.POSITIONAL_OR_KEYWORD)
            and (q.name == p.name or p.kind is P.POSITIONAL_ONLY)
            and (p.default is P.empty or repr(p.default) == repr(q.default))
        )
        if is_same:
            matched.add(q.name)
        else:
            found.append(f"{p} has changed")
    for q in new.values():
        is_optional = q.default is not P.empty or q.kind in (P.VAR_POSITIONAL, P.VAR_KEYWORD)
        found += [f"{q} is required"] * (not is_optional and q.name not in {*matched, *old})
    return found


def current():
    entries = (x for module in public_api.modules() for x in public_api.entries(module))
    keys = (f"{x.module}:{x.name}" for x in entries)
    return {key: public_api.signature(find(key)) for key in keys}


if __name__ == "__main__":
    before, now = promised() if PATH.exists() else {}, current()
    if broken := [key for key in before if breaks(before[key], public_api.signature(find(key)))]:
        sys.exit(f"These would break programs: {broken}")
    PATH.write_text("".join(f"{key}{x}\n" for key, x in sorted((before | now).items())))
