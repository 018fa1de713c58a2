"""`wgarray.profile`"""

import json
import linecache

import pytest
from support import counted

import wgarray as wg


def code_of(dispatch):
    return linecache.getline(dispatch.file, dispatch.line).strip()


def test_kernels_are_shown_with_their_lines(tmp_path, capsys):
    @wg.jit
    def replayed(x):
        return x.max()

    x = wg.array([1, 2, 3], "f4")
    replayed(x)
    with counted() as counts, wg.profile(tmp_path / "trace.json") as found:
        y = wg.tanh(x * 2)
        largest = replayed(y)
    assert largest == y[2] and counts["dispatches"] == len(found.dispatches)
    assert [(x.name, code_of(x)) for x in found.dispatches] == [
        ("tanh", "y = wg.tanh(x * 2)"),
        ("maximum.reduce", "return x.max()"),
    ]
    assert "y = wg.tanh(x * 2)" in capsys.readouterr().out and found.wgsl().count("@compute") == 2
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [x["name"] for x in events if x["ph"] == "X" and x["dur"] >= 0] == [
        "tanh",
        "maximum.reduce",
    ]


def test_an_error_ends_the_profile(stream, capsys):
    with pytest.raises(RuntimeError, match="already"), wg.profile(), wg.profile():
        pass
    with wg.profile(quiet=True) as found:
        total = wg.ones(2).sum()
    assert (
        total == 2
        and len(found.dispatches) == 1
        and stream.observer is None
        and not capsys.readouterr().out
    )
