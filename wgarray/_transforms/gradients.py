"""`grad`, `value_and_grad`, `vjp`, `jvp` and `stop_gradient`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, ParamSpec, TypeVar, overload

from wgarray import _orders, tree
from wgarray._array import core
from wgarray._array.core import Array
from wgarray._array.hosted import is_on_host
from wgarray._array.ndarray import ndarray
from wgarray._core.lost_derivatives import with_refusals_restored
from wgarray._core.policy import policy
from wgarray._core.trace import capturing
from wgarray._core.value import Value
from wgarray._dtypes import is_complex, is_float, is_inexact
from wgarray._engine.apply import stream_for
from wgarray._modules.treedef import as_gradient
from wgarray._modules.wrapped import keeps_parts
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, copy, fill, plain, stopped, zeros_like
from wgarray._primitives.scalar import table
from wgarray._transforms.flattening import (
    TreeDef,
    flatten_values,
    leaf_values,
    normalize_argnums,
    split_aux,
    usage_error,
    values_like,
)
from wgarray._transforms.jvp_trace import instantiate_zeros, run_jvp
from wgarray._transforms.linear_trace import seeded
from wgarray._transforms.module_arguments import call_differentiated
from wgarray._transforms.other_paths import unfollowed
from wgarray._transforms.stale_views import refusing_stale_views
from wgarray._transforms.vjp_trace import VjpFunction, linearize

# A derivative is typed `Any`, since it is a tree like the arguments that `argnums` chooses.
P = ParamSpec("P")
R = TypeVar("R")
Aux = TypeVar("Aux")


def stop_gradient(x: R) -> R:
    """Return the same values, as constants to every derivative.

    Args:
        x: An array, or a tree of them. Leaves that are not device arrays are returned as they are.

    Examples:
        >>> import wgarray as np
        >>> print(np.grad(lambda x: x * np.stop_gradient(x))(np.float32(3)))
        3.0
    """
    return tree.map(_as_constant, x)


def _as_constant(x: Any) -> Any:
    if not isinstance(x, Array):
        return x
    if x.size <= policy.limit and is_on_host(x) and capturing() is None:  # so nothing follows it
        return x.copy("K")  # type: ignore[attr-defined]
    axes = _orders.of_layout(x._layout)
    return core.like(x, views.restore(stopped(views.arrange(unfollowed(x), axes)), axes))


class FlatCall:
    """A call of a user's function, as a function from flat primals to flat results.

    The arguments that are not differentiated stay fixed.

    Attributes:
        name: The transform that the user called, for messages.
        primals: The leaves of the differentiated arguments.
        in_treedef: The treedef of the tuple of those arguments.
        out_treedef: The treedef of the result. Calling the object sets it.
        aux: What the function returned beside its result. Calling the object sets it.
    """

    out_treedef: TreeDef
    aux: object

    def __init__(
        self,
        name: str,
        fun: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        argnums: int | Sequence[int],
        has_aux: bool,
    ) -> None:
        self.name, self._has_aux = name, has_aux
        self._fun = functools.partial(fun, **kwargs)
        self._args, self._argnums = args, normalize_argnums(argnums, len(args), name)
        self._is_single = not isinstance(argnums, Sequence)
        chosen, what = tuple(args[n] for n in self._argnums), f"a differentiated argument of {name}"
        leaves, structure = tree.flatten(chosen)
        self._given = chosen, leaves, structure
        self._constants = [x for n, x in enumerate(args) if n not in self._argnums]
        self._constants += kwargs.values()
        self.primals, self.in_treedef = leaf_values(leaves, structure, what, args)
        for x in self.primals:
            if not is_inexact(x.dtype):
                raise usage_error(
                    f"{name} needs floating-point or complex inputs, but got one of {x.dtype}",
                    "convert it with astype, or leave its argument out of argnums",
                )

    def __call__(self, primals: list[Value]) -> list[Value]:
        call, leaves = functools.partial(self._call, primals), self.in_treedef.leaves(primals)
        return call_differentiated(self.name, call, self._given, leaves, self._constants)

    def _call(self, primals: list[Value], arguments: Sequence[object]) -> list[Value]:
        replaced = dict(zip(self._argnums, arguments))
        args = [replaced.get(n, x) for n, x in enumerate(self._args)]
        call = refusing_stale_views(self.name, functools.partial(self._fun, *args))
        output = with_refusals_restored(call)
        output, self.aux = split_aux(output, self._has_aux, self.name)
        what = f"the result of the function given to {self.name}"
        results, treedef = flatten_values(output, what, primals)
        self.out_treedef = treedef.strong()
        return results

    def linearize(self) -> tuple[list[Value], VjpFunction]:
        """Make the call in reverse mode, and return its flat results and its pullback."""
        return linearize(self, self.primals, [True] * len(self.primals), self.name, is_final=True)

    def unflatten_like_arguments(self, values: Sequence[Value]) -> Any:
        """Arrange a value for each primal like the differentiated argument, or a tuple of them."""
        leaves = self.in_treedef.strong().leaves(map(copy, values))
        arguments = tree.unflatten(as_gradient(self.in_treedef.structure), leaves)
        return arguments[0] if self._is_single else arguments

    def check_dtypes(self, values: Sequence[Value], what: str, holomorphic: bool) -> None:
        """Raise TypeError unless the values are real floats or, if `holomorphic`, complex."""
        fits, wanted = (is_complex, "complex") if holomorphic else (is_float, "real floating-point")
        for x in values:
            if not fits(x.dtype):
                remedy = "take its real part or its modulus, or pass holomorphic=True"
                raise usage_error(
                    f"{self.name} needs a {wanted} {what}, but its dtype is {x.dtype}",
                    remedy if is_complex(x.dtype) else "convert it with astype",
                )


def or_zeros(values: Sequence[Value | None], primals: Sequence[Value]) -> list[Value]:
    """Return some derivatives for the user, with each None replaced by zeros like its primal."""
    return [
        zeros_like(primal) if x is None else x for x, primal in zip(values, primals, strict=True)
    ]


def conjugated(values: Sequence[Value]) -> list[Value]:
    """Conjugate the gradients of a holomorphic function, which gives its complex derivatives."""
    return [plain(table.conjugate(MathValue.of(x))) for x in values]


def _value_and_grad(call: FlatCall, holomorphic: bool) -> tuple[ndarray, Any]:
    """Make a call whose result must be a scalar, and return that scalar and its gradient."""
    results, pullback = call.linearize()
    need = f"{call.name} needs a function that returns a scalar"
    if (kind := call.out_treedef.structure.kind) is not None:
        remedy = "to return more beside it, pass has_aux=True"
        raise usage_error(f"{need}, not a {kind.__name__}", remedy)
    (loss,) = results
    if loss.shape:
        remedy = "reduce it, with sum or mean for example"
        shape = views.restore(loss, call.out_treedef.orders[0]).shape
        raise usage_error(f"{need}, not shape {shape}", remedy)
    call.check_dtypes([loss], "result", holomorphic)
    call.check_dtypes(call.primals if holomorphic else [], "input", holomorphic)
    gradients = or_zeros(
        pullback([fill((), 1, loss.dtype, stream_for([loss]))], last=True), call.primals
    )
    gradients = conjugated(gradients) if holomorphic else gradients
    return core.result(loss), call.unflatten_like_arguments(gradients)


@overload
def value_and_grad(
    fun: Callable[P, object],
    argnums: int | Sequence[int] = 0,
    has_aux: Literal[False] = False,
    holomorphic: bool = False,
) -> Callable[P, tuple[ndarray, Any]]: ...
@overload
def value_and_grad(
    fun: Callable[P, tuple[object, Aux]],
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: Literal[True],
    holomorphic: bool = False,
) -> Callable[P, tuple[tuple[ndarray, Aux], Any]]: ...
@overload
def value_and_grad(
    fun: Callable[P, object],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[P, tuple[Any, Any]]: ...
@keeps_parts
def value_and_grad(
    fun: Callable[P, object],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[P, tuple[Any, Any]]:
    """Make a function that computes both `fun` and its gradient, with one call of `fun`.

    Args:
        fun: A function that returns a real scalar, as for `grad`.
        argnums: Which positional argument to differentiate by, or a sequence of them for a tuple
            of gradients.
        has_aux: Whether `fun` returns `(value, aux)`, where `aux` is not differentiated.
        holomorphic: Whether `fun` is a holomorphic function with a complex result. The gradient
            is then its complex derivative.

    Returns:
        A function with the arguments of `fun`. It returns `(value, gradient)`, or with `has_aux`,
        `((value, aux), gradient)`.

    Examples:
        >>> import wgarray as np
        >>> value, gradient = np.value_and_grad(lambda x: x * x)(np.float32(3))
        >>> print(value, gradient)
        9.0 6.0
    """

    @functools.wraps(fun)
    def value_and_grad_fun(*args: P.args, **kwargs: P.kwargs) -> tuple[object, object]:
        call = FlatCall("value_and_grad", fun, args, kwargs, argnums, has_aux)
        value, gradient = _value_and_grad(call, holomorphic)
        return ((value, call.aux) if has_aux else value), gradient

    return value_and_grad_fun


@keeps_parts
def grad(
    fun: Callable[P, object],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[P, Any]:
    """Make a function that computes the gradient of `fun`, which must return a real scalar.

    `fun` is ordinary NumPy code: it may branch on values and write to arrays in place. It works on
    private copies of the differentiated arguments. For a complex argument the gradient points
    uphill, so `z -= rate * gradient` descends.

    Args:
        fun: The function to differentiate.
        argnums: Which positional argument to differentiate by, or a sequence of them for a tuple
            of gradients. Each may be an array, a float or a tree of them, such as a module.
        has_aux: Whether `fun` returns `(value, aux)`, where `aux` is not differentiated.
        holomorphic: Whether `fun` is a holomorphic function with a complex result. The gradient
            is then its complex derivative.

    Returns:
        A function with the arguments of `fun`. It returns the gradient, or with `has_aux`,
        `(gradient, aux)`. A gradient has the structure, shapes and dtypes of its argument.

    Examples:
        >>> import wgarray as np
        >>> x = np.array([1, 2, 3], dtype="float32")
        >>> print(np.grad(lambda x: (x * x).sum())(x))
        [2. 4. 6.]
    """

    @functools.wraps(fun)
    def grad_fun(*args: P.args, **kwargs: P.kwargs) -> object:
        call = FlatCall("grad", fun, args, kwargs, argnums, has_aux)
        _, gradient = _value_and_grad(call, holomorphic)
        return (gradient, call.aux) if has_aux else gradient

    return grad_fun


@overload
def vjp(
    fun: Callable[..., R], *primals: object, has_aux: Literal[False] = False
) -> tuple[R, Callable[[object], tuple[Any, ...]]]: ...
@overload
def vjp(
    fun: Callable[..., tuple[R, Aux]], *primals: object, has_aux: Literal[True]
) -> tuple[R, Callable[[object], tuple[Any, ...]], Aux]: ...
@overload
def vjp(fun: Callable[..., object], *primals: object, has_aux: bool) -> tuple[Any, ...]: ...
def vjp(fun: Callable[..., object], *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """Call `fun`, and return its result and a function for its vector-Jacobian products.

    Args:
        fun: The function to differentiate, in reverse mode.
        *primals: Its arguments. Each may be an array, a float or a tree of them.
        has_aux: Whether `fun` returns `(result, aux)`, where `aux` is not differentiated.

    Returns:
        `(result, pullback)`, or with `has_aux`, `(result, pullback, aux)`. The pullback takes a
        cotangent with the structure and shapes of the result, and returns a tuple with a cotangent
        for each primal. It may be called any number of times.

    Examples:
        >>> import wgarray as np
        >>> x = np.array([1, 2, 3], dtype="float32")
        >>> y, pullback = np.vjp(lambda x: x * x, x)
        >>> (cotangent,) = pullback(np.array([1, 0, 1], dtype="float32"))
        >>> print(y, cotangent)
        [1. 4. 9.] [2. 0. 6.]
    """
    call = FlatCall("vjp", fun, primals, {}, range(len(primals)), has_aux)
    results, flat_pullback = call.linearize()

    def pullback(cotangent: object) -> tuple[Any, ...]:
        cotangents = values_like(call.out_treedef, results, cotangent, "the cotangent")
        return call.unflatten_like_arguments(
            or_zeros(flat_pullback([*map(seeded, cotangents)]), call.primals)
        )

    return call.out_treedef.unflatten(map(copy, results)), pullback, *[call.aux] * has_aux


def pulled_back(fun: Callable[..., object], primals: Sequence[object], cotangent: object) -> Any:
    """Return what the pullback of `vjp` does, but take and give structural zeros as rules do."""
    call = FlatCall("vjp", fun, primals, {}, range(len(primals)), False)
    results, pullback = linearize(call, call.primals, [True] * len(call.primals))
    found = pullback(values_like(call.out_treedef, results, cotangent, "the cotangent"), last=True)
    return call.unflatten_like_arguments(instantiate_zeros(found, call.primals))


@overload
def jvp(
    fun: Callable[..., R],
    primals: Sequence[object],
    tangents: Sequence[object],
    has_aux: Literal[False] = False,
) -> tuple[R, R]: ...
@overload
def jvp(
    fun: Callable[..., tuple[R, Aux]],
    primals: Sequence[object],
    tangents: Sequence[object],
    has_aux: Literal[True],
) -> tuple[R, R, Aux]: ...
@overload
def jvp(
    fun: Callable[..., object], primals: Sequence[object], tangents: Sequence[object], has_aux: bool
) -> tuple[Any, ...]: ...
def jvp(
    fun: Callable[..., object],
    primals: Sequence[object],
    tangents: Sequence[object],
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Call `fun`, and return its result and its derivative along `tangents`.

    Args:
        fun: The function to differentiate, in forward mode.
        primals: A tuple or list of its arguments. Each may be an array, a float or a tree of them.
        tangents: A tuple or list with a tangent for each primal, of the same structure and shapes.
        has_aux: Whether `fun` returns `(result, aux)`, where `aux` is not differentiated.

    Returns:
        `(result, tangent)`, or with `has_aux`, `(result, tangent, aux)`. The tangent is the
        Jacobian-vector product, and has the structure and shapes of the result.

    Examples:
        >>> import wgarray as np
        >>> y, tangent = np.jvp(lambda x: x * x, (np.float32(3),), (np.float32(1),))
        >>> print(y, tangent)
        9.0 6.0
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise usage_error("jvp needs tuples of primals and of tangents", "write jvp(f, (x,), (v,))")
    call = FlatCall("jvp", fun, primals, {}, range(len(primals)), has_aux)
    tangents_in = values_like(call.in_treedef, call.primals, tuple(tangents), "a tangent")
    for x, tangent in zip(call.primals, tangents_in):
        if is_complex(tangent.dtype) and not is_complex(x.dtype):
            raise usage_error("a real input has a complex tangent", "convert the input with astype")
    results, tangents_out = run_jvp(call, call.primals, [*map(seeded, tangents_in)])
    flat = results, or_zeros([x and plain(x) for x in tangents_out], results)
    return *(call.out_treedef.unflatten(map(copy, x)) for x in flat), *[call.aux] * has_aux
