"""Transforms keep the signature of their function, for type checkers and at run time."""

import gc
import inspect
import pathlib
import sys

import mypy.api
import pytest

import wgarray as wg

ROOT = pathlib.Path(__file__).parents[1]

# Each `type: ignore` is an error that mypy must find, since it reports those that are unused.
PROGRAM = """
from collections.abc import Callable
from typing import Any, assert_type

import numpy

import wgarray as np
from wgarray import ndarray

x: ndarray = np.ones(4)


def loss(x: ndarray, scale: float = 1.0, *, name: str = "") -> ndarray:
    return x


def with_aux(x: ndarray) -> tuple[ndarray, str]:
    return x, "aux"


def step(carry: ndarray, row: ndarray) -> tuple[ndarray, dict[str, ndarray]]:
    return carry, {"row": row}


# Transforms keep the parameters, and the result's type if the result is like the function's.
assert_type(np.jit(loss)(x, 2.0, name="a"), ndarray)
assert_type(np.jit(static_argnames="name")(loss)(x, name="a"), ndarray)
assert_type(np.vmap(with_aux, in_axes=(0,))(x), tuple[ndarray, str])
assert_type(np.checkpoint(loss)(x, scale=2.0), ndarray)
assert_type(np.custom_vjp(loss)(x, 2.0), ndarray)
assert_type(np.custom_jvp(loss, nondiff_argnums=(1,))(x, 2.0), ndarray)
assert_type(np.value_and_grad(loss)(x), tuple[ndarray, Any])
assert_type(np.value_and_grad(with_aux, has_aux=True)(x), tuple[tuple[ndarray, str], Any])
assert_type(np.jit(np.vmap(np.value_and_grad(loss)))(x)[0], ndarray)
assert_type(np.jit(loss).__name__, str)

np.jit(loss)(x, "two")  # type: ignore[arg-type]
np.jit(static_argnums=1)(loss)(x, "two")  # type: ignore[arg-type]
np.vmap(loss)(x, size=2)  # type: ignore[call-arg]
np.checkpoint(loss)()  # type: ignore[call-arg]
np.grad(loss)(x, "two")  # type: ignore[arg-type]
np.value_and_grad(loss)(x, "two")  # type: ignore[arg-type]
np.jacfwd(loss)(x, "two")  # type: ignore[arg-type]
np.jacrev(loss)(x, "two")  # type: ignore[arg-type]
np.hessian(loss)(x, "two")  # type: ignore[arg-type]
np.custom_vjp(loss)(x, "two")  # type: ignore[arg-type]
np.custom_jvp(loss)(x, "two")  # type: ignore[arg-type]
np.grad(x)  # type: ignore[arg-type]


# They work as decorators, on methods too, and on lambdas and the package's own functions.
class Model:
    @np.jit
    def predict(self, x: ndarray) -> ndarray:
        return x

    @np.jit(static_argnames="count")
    def repeat(self, x: ndarray, count: int) -> list[ndarray]:
        return [x] * count


@np.custom_jvp
def identity(x: ndarray) -> ndarray:
    return x


@identity.defjvp
def rule(primals: tuple[ndarray], tangents: tuple[ndarray]) -> tuple[ndarray, ndarray]:
    return primals[0], tangents[0]


assert_type(Model().predict(x), ndarray)
assert_type(Model().repeat(x, count=2), list[ndarray])
assert_type(identity.fun(x), ndarray)
assert_type(identity.__name__, str)
assert_type(rule((x,), (x,)), tuple[ndarray, ndarray])
np.custom_vjp(loss).defvjp(lambda x: (x, None), lambda _, g: (g,))
np.grad(lambda x, y: (x * y).sum(), argnums=(0, 1))(1.0, x)
np.value_and_grad(lambda x: (x.sum(), x), has_aux=True)(x)
np.vmap(np.grad(np.sin))(x)
np.vmap(np.sum)(x)

assert_type(np.vjp(loss, x), tuple[ndarray, Callable[[object], tuple[Any, ...]]])
assert_type(np.vjp(with_aux, x, has_aux=True)[2], str)
assert_type(np.jvp(loss, (x,), (x,)), tuple[ndarray, ndarray])
assert_type(np.jvp(with_aux, [x], [x], has_aux=True), tuple[ndarray, ndarray, str])
assert_type(np.stop_gradient({"x": x}), dict[str, ndarray])

# Control flow returns what its functions do, even if a carry starts as a Python number.
assert_type(np.scan(step, 0.0, x), tuple[ndarray, dict[str, ndarray]])
assert_type(np.while_loop(lambda x: x < 1, loss, 0.0), ndarray)
assert_type(np.fori_loop(0, 3, lambda i, carry: loss(carry), x), ndarray)
assert_type(np.cond(x[0] > 0, loss, identity, x), ndarray)
total, rows = np.scan(lambda carry, row: (carry + row, carry), 0.0, x)
np.scan(loss, 0.0, x)  # type: ignore[arg-type]

leaves, structure = np.tree.flatten({"x": x})
assert_type(structure, np.tree.Structure)
np.tree.unflatten(leaves, structure)  # type: ignore[arg-type]
np.tree.register(Model, lambda model: ((), None), lambda static, children: Model())

assert_type(np.elementwise("x + y", "x, y", dtype="float32")(x, 1), ndarray)
shader = np.kernel("")
outputs = shader(x, numpy.ones(4), 2, outputs=[(x.shape, x.dtype)], workgroups=1, T=x.dtype, N=4)
assert_type(outputs, tuple[ndarray, ...])
shader(x, workgroups=1)  # type: ignore[call-arg]

with np.profile(quiet=True) as measured, np.default_device(0) as device:
    assert_type(measured.dispatches[0].seconds, float)
    assert_type(device.name, str)
assert_type(np.stats()["dispatches"], int)

# NumPy's functions, ufuncs, operators and methods give arrays.
assert_type(np.sum(x), ndarray)
assert_type(np.exp(x), ndarray)
assert_type(x + 1, ndarray)
assert_type(x @ x, ndarray)
assert_type(x.reshape(2, 2), ndarray)
"""


@pytest.fixture
def interpreter_settings():
    """Undo what mypy does to the recursion limit and to the garbage collector."""
    limit, threshold = sys.getrecursionlimit(), gc.get_threshold()
    yield
    sys.setrecursionlimit(limit)
    gc.set_threshold(*threshold)
    gc.unfreeze()
    gc.enable()


@pytest.mark.slow
def test_mypy_infers_the_types_in_a_user_s_program(tmp_path, monkeypatch, interpreter_settings):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM)
    monkeypatch.chdir(ROOT)  # for the project's settings and its cache
    report, errors, status = mypy.api.run(["--warn-unused-ignores", str(path)])
    assert status == 0, report + errors


def loss(x: wg.ndarray, /, scale: float = 1.0, *rest: int) -> wg.ndarray:
    """Return a scaled sum."""
    return scale * x.sum()


TRANSFORMS = {
    name: getattr(wg, name)
    for name in (
        "jit", "vmap", "checkpoint", "grad", "value_and_grad", "jacfwd", "jacrev", "hessian",
        "custom_vjp", "custom_jvp",
    )
}  # fmt: skip
TRANSFORMS["jit with arguments"] = wg.jit(static_argnames="scale")
TRANSFORMS["composed"] = lambda f: wg.jit(wg.vmap(wg.grad(wg.custom_vjp(f))))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_keeps_the_signature_name_and_docstring(name):
    transformed = TRANSFORMS[name](loss)
    assert inspect.signature(transformed) == inspect.signature(loss)
    assert transformed.__name__ == "loss"
    assert transformed.__doc__ == "Return a scaled sum."
    assert inspect.unwrap(transformed) is loss
