"""Subclasses of Python's types, as scripts pass them: named tuples, enumerations and the like."""

import ast
import collections
import enum
import functools


@functools.cache
def _bare(base):
    return type(base.__name__, (base,), {})


@functools.cache
def _named(count):
    return collections.namedtuple("Cell", [f"field{n}" for n in range(count)])


@functools.lru_cache(None, typed=True)
def _member(value):
    """Return a member of an enumeration. That of a string prints as its name, not its value."""
    return enum.Enum("Choice", {"MEMBER": value}, type=type(value)).MEMBER


def subclassed(x, is_bare=False):
    """Return the same value in a subclass of its type. A bare one adds nothing to its base."""
    if type(x) is tuple and not is_bare:
        return _named(len(x))(*x)
    return _member(x) if type(x) in (int, str) and not is_bare else _bare(type(x))(x)


def _literals(tree):
    """Return the literals that stand in the arguments, operands and indices of an expression."""
    wholes = [x for x in ast.walk(tree) if isinstance(x, ast.UnaryOp | ast.JoinedStr)]
    parts = {id(x) for whole in wholes for x in ast.iter_child_nodes(whole)}
    found = []
    for node in ast.walk(tree):
        value = node.operand if isinstance(node, ast.UnaryOp) else node
        if isinstance(value, ast.Constant) and id(node) not in parts:
            found += [node] * (type(value.value) in (int, float, complex, str))
        elif isinstance(node, ast.Tuple | ast.List) and isinstance(node.ctx, ast.Load):
            found += [node] * (node is not tree.body)
    return found


class _Wrapper(ast.NodeTransformer):
    def __init__(self, chosen, is_bare):
        self._chosen, self._options = set(map(id, chosen)), [ast.Constant(True)] * is_bare

    def visit_Slice(self, node):
        self.generic_visit(node)
        bounds = [x or ast.Constant(None) for x in (node.lower, node.upper, node.step)]
        return ast.Call(ast.Name("slice"), bounds, [])

    def visit(self, node):
        found = super().visit(node)
        wrapped = ast.Call(ast.Name("subclassed"), [found, *self._options], [])
        return wrapped if id(node) in self._chosen else found


def _rewritten(call, part, is_bare=False):
    tree = ast.parse(call, mode="eval")
    return ast.unparse(_Wrapper(_literals(tree)[part], is_bare).visit(tree))


def variations(call):
    """Return a call with all its literals in subclasses of each sort, and with each by itself."""
    count = len(_literals(ast.parse(call, mode="eval")))
    together = [_rewritten(call, slice(None), is_bare) for is_bare in (False, True) if count]
    return together + [_rewritten(call, slice(n, n + 1)) for n in range(count) if count > 1]
