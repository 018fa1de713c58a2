"""The examples in docstrings run, and print what they show."""

import ast
import doctest
import pathlib

import pytest

import wgarray

ROOT = pathlib.Path(wgarray.__file__).parent


def examples():
    for path in sorted(ROOT.rglob("*.py")):
        source = path.read_text("utf-8")
        if ">>> " not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                text = ast.get_docstring(node) or ""
                if ">>> " in text:
                    name = f"{path.relative_to(ROOT).as_posix()}:{getattr(node, 'name', '')}"
                    marks = [pytest.mark.slow] if name.startswith("nn/") else []
                    yield pytest.param(name, text, id=name, marks=marks)


@pytest.mark.parametrize(("name", "text"), list(examples()))
def test_example(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, name, None, 0)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(example, out=report.append)
    assert attempted and not failed, "".join(report)
