"""Letting a test go on after a failed assertion, so that a known failure hides no later one."""

import ast
import re
import traceback
import types

import pytest

MESSAGE_LENGTH = 1200

# The problems of the test that is running. Those of one statement share a key if their messages
# begin with the same words, and report errors of the same order of magnitude.
problems: dict[str, str] = {}
# The text of the statement at each line of each test file.
_statements: dict[tuple[str, int], str] = {}


def note(error: BaseException) -> None:
    """Add an exception to the problems, with the innermost statement of the test that raised it."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [(frame.f_code.co_filename, line) for frame, line in frames]
    statement = next((_statements[x] for x in reversed(places) if x in _statements), "pytest")
    if isinstance(error, AssertionError) and error.__cause__ is not None:
        return note(error.__cause__)  # the test has only added the name of its case
    if isinstance(error, pytest.fail.Exception) and isinstance(error.__context__, Exception):
        note(error.__context__)  # `warns` would hide an exception behind the missing warning
    # For complex values, only the failure of one part says how large the error is.
    is_reworded = isinstance(error, AssertionError) and "violations" in str(error.__context__)
    message = " ".join(str(error.__context__ if is_reworded else error).split())[:MESSAGE_LENGTH]
    problem = f"{statement} => {type(error).__name__}: {message}"
    scales = re.findall(r"among violations: [\d.]+(e-\d+|)", message)
    gist = re.sub(r"[\d.]+", "", message)[:40], scales
    problems.setdefault(f"{statement} {type(error)} {gist}", problem)


class Check:
    """A block whose exception is noted and dropped, unless code around it may be waiting for one.

    Args:
        forgives: Whether the block is an assertion.
        catches: Whether the block itself catches exceptions.
    """

    catchers = 0  # the number of open blocks that catch

    def __init__(self, forgives: bool, catches: bool) -> None:
        self.forgives = forgives
        self.catches = catches

    def __enter__(self) -> None:
        Check.catchers += self.catches

    def __exit__(
        self, kind: object, error: BaseException | None, trace: types.TracebackType | None
    ) -> bool:
        Check.catchers -= self.catches
        is_failure = isinstance(error, Exception | pytest.fail.Exception)
        if error is None or not is_failure or not self.forgives or Check.catchers:
            return False
        note(error)
        return True


class _Wrapper(ast.NodeTransformer):
    """Puts each assertion, and each statement that catches exceptions, inside a `Check`."""

    def __init__(self, path: str) -> None:
        self.path = path

    def visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.stmt):
            return self.generic_visit(node)
        text = _heading(node)
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        _statements.update({(self.path, line): text for line in lines})
        self.generic_visit(node)
        if isinstance(node, ast.Try) and not all(map(_raises_again, node.handlers)):
            node.body = [_checked(node.body, forgives=False, catches=True)]
        elif isinstance(node, ast.FunctionDef) and _yields_cases(node):
            node.body = [_checked(node.body, forgives=True, catches=False)]
        elif isinstance(node, ast.Assert | ast.Expr | ast.With):
            called = re.match(r"(with )?([\w.]*)", text)[2]  # type: ignore[index]
            if re.search("assert|raises|warns", called):
                return _checked([node], forgives=True, catches="raises" in called)
        return node


def _raises_again(handler: ast.ExceptHandler) -> bool:
    """Return whether a handler only rewords a failure, as one around a loop's cases does."""
    return isinstance(handler.body[-1], ast.Raise)


def _yields_cases(function: ast.FunctionDef) -> bool:
    """Return whether a function is a plain generator, whose failure could stop the collection."""
    return not function.args.args and any(_heading(x).startswith("yield") for x in function.body)


def _heading(node: ast.stmt) -> str:
    """Return a statement as one line. A `with` keeps its body, which says what was expected."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    lines = ast.unparse(node).splitlines()
    return " ".join(map(str.strip, lines if isinstance(node, ast.With) else lines[:1]))[:250]


def _checked(body: list[ast.stmt], forgives: bool, catches: bool) -> ast.stmt:
    flags: list[ast.expr] = [ast.Constant(forgives), ast.Constant(catches)]
    call = ast.Call(ast.Name("__check__", ast.Load()), flags, [])
    block = ast.copy_location(ast.With([ast.withitem(call)], body), body[0])
    return ast.fix_missing_locations(block)


def compile_with_checks(source: str, path: str) -> types.CodeType:
    """Compile a test file. The code needs `Check` under the global name `__check__`."""
    return compile(_Wrapper(path).visit(ast.parse(source)), path, "exec")  # type: ignore[call-overload]
