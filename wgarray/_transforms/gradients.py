"""Derivatives of ordinary NumPy code."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from wgarray import tree
from wgarray._array import core
from wgarray._array.core import Array
from wgarray._core.value import Value
from wgarray._dtypes import is_complex, is_inexact
from wgarray._engine.apply import stream_for
from wgarray._primitives.elementwise import MathValue, copy, fill, stopped
from wgarray._primitives.scalar import table
from wgarray._transforms.boundary import Mould, alike, misuse, positions, split, without_aux
from wgarray._transforms.jvp_trace import or_zeros, run_jvp
from wgarray._transforms.vjp_trace import linearize


def stop_gradient(x: Any) -> Any:
    """The same values, as constants to every derivative. `x` may be a tree of arrays."""
    return tree.map(lambda y: core.like(y, stopped(y)) if isinstance(y, Array) else y, x)


class Problem:
    """A call whose chosen arguments are flat `inputs`, and whose result is flat too.

    After a call, `result` is the mould of the result and `aux` is what came beside it.
    """

    result: Mould
    aux: Any

    def __init__(
        self,
        name: str,
        fun: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: int | Sequence[int],
        has_aux: bool,
    ) -> None:
        self.name, self._has_aux = name, has_aux
        self._call = functools.partial(fun, **kwargs)
        self._args, self._places = args, positions(argnums, len(args), name)
        self._is_single = not isinstance(argnums, Sequence)
        chosen = tuple(args[place] for place in self._places)
        self.inputs, self.mould = split(chosen, f"a differentiated argument of {name}", args)
        for x in self.inputs:
            if not is_inexact(x.dtype):
                raise misuse(
                    f"{name} needs floating-point or complex inputs, but got one of {x.dtype}",
                    "convert it with astype, or leave its argument out of argnums",
                )

    def __call__(self, inputs: list[Value]) -> list[Value]:
        replaced = dict(zip(self._places, self.mould.fill(inputs)))
        output = self._call(*(replaced.get(place, x) for place, x in enumerate(self._args)))
        output, self.aux = without_aux(output, self._has_aux, self.name)
        results, mould = split(output, f"the result of the function given to {self.name}", inputs)
        self.result = mould.strong()
        return results

    def linearize(self) -> tuple[list[Value], Any]:
        return linearize(self, self.inputs, [True] * len(self.inputs), self.name)

    def by_input(self, values: Sequence[Value]) -> Any:
        """One value for each input, as the chosen arguments were given."""
        found = self.mould.strong().fill(map(copy, values))
        return found[0] if self._is_single else found

    def require_kind(self, values: Sequence[Value], what: str, holomorphic: bool) -> None:
        """Real values, or complex ones if the function is promised to be holomorphic."""
        kind, wanted = ("c", "complex") if holomorphic else ("f", "real floating-point")
        for x in values:
            if x.dtype.kind != kind:
                remedy = "take its real part or its modulus, or pass holomorphic=True"
                raise misuse(
                    f"{self.name} needs a {wanted} {what}, but its dtype is {x.dtype}",
                    remedy if is_complex(x.dtype) else "convert it with astype",
                )


def conjugated(values: Sequence[Value]) -> list[Value]:
    """Turns the gradients of a holomorphic function into its complex derivatives."""
    return [table.conjugate(MathValue.of(x)) for x in values]


def _differentiate(problem: Problem, holomorphic: bool) -> tuple[Any, Any]:
    """The value and the gradients."""
    results, pullback = problem.linearize()
    need = f"{problem.name} needs a function that returns a scalar"
    if (kind := problem.result.structure.kind) is not None:
        raise misuse(
            f"{need}, not a {kind.__name__}", "to return more beside it, pass has_aux=True"
        )
    (loss,) = results
    if loss.shape:
        raise misuse(f"{need}, not shape {loss.shape}", "reduce it, with sum or mean for example")
    problem.require_kind([loss], "result", holomorphic)
    problem.require_kind(problem.inputs if holomorphic else [], "input", holomorphic)
    found = or_zeros(
        pullback([fill((), 1, loss.dtype, stream_for([loss]))], last=True), problem.inputs
    )
    return core.result(loss), problem.by_input(conjugated(found) if holomorphic else found)


def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """Make a function that returns `(value, gradient)`; see `grad`.

    With `has_aux`, it returns `((value, aux), gradient)`.
    """

    @functools.wraps(fun)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        problem = Problem("value_and_grad", fun, args, kwargs, argnums, has_aux)
        value, gradient = _differentiate(problem, holomorphic)
        return ((value, problem.aux) if has_aux else value), gradient

    return both


def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Make a function that computes the gradient of `fun`, which must return a real scalar.

    `fun` is ordinary NumPy code: it may branch on values and write to arrays in place. It works on
    private copies of the differentiated arguments. For a complex argument the gradient points
    uphill, so `z -= rate * gradient` descends.

    Args:
        fun: The function.
        argnums: Which positional argument to differentiate by, or a sequence of them for a tuple
            of gradients. Each may be an array, a float or a tree of them, such as a module.
        has_aux: Whether `fun` returns `(value, aux)`. The result is then `(gradient, aux)`.
        holomorphic: Whether `fun` is a holomorphic function with a complex result. The gradient
            is then its complex derivative.
    """

    @functools.wraps(fun)
    def gradient_of(*args: Any, **kwargs: Any) -> Any:
        problem = Problem("grad", fun, args, kwargs, argnums, has_aux)
        _, gradient = _differentiate(problem, holomorphic)
        return (gradient, problem.aux) if has_aux else gradient

    return gradient_of


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Call `fun`, and return `(result, pullback)`, or with `has_aux`, `(result, pullback, aux)`.

    The pullback takes a cotangent like the result and returns a tuple with one for each primal.
    It may be called any number of times.
    """
    problem = Problem("vjp", fun, primals, {}, range(len(primals)), has_aux)
    results, pull = problem.linearize()

    def pullback(cotangent: Any) -> Any:
        given = alike(problem.result, results, cotangent, "the cotangent")
        return problem.by_input(or_zeros(pull(given), problem.inputs))

    return problem.result.fill(map(copy, results)), pullback, *[problem.aux] * has_aux


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Return `fun(*primals)` and its derivative along `tangents`, then any `aux`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise misuse("jvp needs tuples of primals and of tangents", "write jvp(f, (x,), (v,))")
    problem = Problem("jvp", fun, primals, {}, range(len(primals)), has_aux)
    given = alike(problem.mould, problem.inputs, tuple(tangents), "a tangent")
    for x, tangent in zip(problem.inputs, given):
        if is_complex(tangent.dtype) and not is_complex(x.dtype):
            raise misuse("a real input has a complex tangent", "convert the input with astype")
    results, found = run_jvp(problem, problem.inputs, given)
    pair = (
        problem.result.fill(map(copy, values)) for values in (results, or_zeros(found, results))
    )
    return *pair, *[problem.aux] * has_aux
