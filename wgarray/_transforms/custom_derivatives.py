"""`custom_vjp` and `custom_jvp`: functions whose derivative rules the user writes."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import numpy

from wgarray import _layouts, tree
from wgarray._array import core
from wgarray._array.convert import stream_among
from wgarray._array.core import Array
from wgarray._core.higher_order import FlatFunction, HigherOrderOp
from wgarray._core.trace import capturing, in_progress, requires_grad, under_derivative
from wgarray._core.value import Value
from wgarray._engine.apply import share, whole
from wgarray._orders import AxisOrder
from wgarray._primitives import views
from wgarray._primitives.elementwise import copy, zeros_like
from wgarray._transforms.custom_closures import Closure
from wgarray._transforms.custom_ops import (
    CustomJvpOp,
    CustomVjpOp,
    StructuralVjpOp,
    placeholders_like,
)
from wgarray._transforms.flattening import (
    TreeDef,
    as_value,
    flatten_values,
    normalize_argnums,
    usage_error,
    values_like,
)
from wgarray._transforms.linear_trace import as_rule_zeros
from wgarray._transforms.module_arguments import call_on_copies
from wgarray._transforms.tracing import invoke_with_state, trace

P = ParamSpec("P")
R = TypeVar("R")
JvpRule = TypeVar("JvpRule", bound=Callable[..., object])


def _snapshot(x: object) -> object:
    """Copy an array, so that later writes do not reach the copy. Return anything else as it is."""
    if isinstance(x, Array):
        return core.like(x, share(x))
    return x.copy("K") if isinstance(x, numpy.ndarray) else x


def _host_tangent(x: object) -> object:
    """Return the tangent of a leaf that is no device array: zero if it is numeric, or else None."""
    if isinstance(x, numpy.ndarray | numpy.generic):
        return numpy.zeros_like(x)[()]
    return 0.0 if isinstance(x, int | float | complex) else None


def _sum_of_terms(result: Any, *terms: Any) -> object:
    """Return the sum of the terms of a result's tangent, in the shape of that result."""
    if not terms:
        return numpy.zeros_like(result)
    return numpy.broadcast_to(functools.reduce(operator.add, terms), numpy.shape(result))


class _CustomCall:
    """Converts between flat values and the arguments and result of one call of a custom function.

    Attributes:
        name: The function's name, for messages.
        nondiff_argnums, nondiff_args: The positions of the constant arguments, and their values.
        primals: The device arrays in the other arguments.
        out_treedef: The treedef of the result. `flatten_result` sets it.
    """

    out_treedef: TreeDef

    def __init__(self, args: Sequence[object], nondiff_argnums: list[int], name: str) -> None:
        self.name, self._count, self.nondiff_argnums = name, len(args), nondiff_argnums
        self._modules = tree._modules_in(tuple(args))
        self.nondiff_args = [_snapshot(args[n]) for n in nondiff_argnums]
        diff_args = tuple(x for n, x in enumerate(args) if n not in nondiff_argnums)
        leaves, self._treedef = tree.flatten(diff_args)
        self._leaves = [_snapshot(x) if isinstance(x, Array) else x for x in leaves]
        self._arrays = {n: x for n, x in enumerate(self._leaves) if isinstance(x, Array)}
        self.primals, treedef = flatten_values([*self._arrays.values()], name)
        self._orders = treedef.orders
        self._result_orders: Sequence[AxisOrder] | None = None

    def diff_args(
        self, values: Sequence[Value], on_host: Callable[[object], object] = lambda x: x
    ) -> tuple[object, ...]:
        """Rebuild the differentiable arguments, with copies of `values` as their device arrays.

        Each other leaf is passed through `on_host`.
        """
        copies = map(views.restore, map(copy, values), self._orders)
        arrays = {n: core.like(old, x) for (n, old), x in zip(self._arrays.items(), copies)}
        leaves = [arrays[n] if n in arrays else on_host(x) for n, x in enumerate(self._leaves)]
        return tree.unflatten(self._treedef, leaves)

    def all_args(self, values: Sequence[Value]) -> list[object]:
        """Rebuild all the arguments, in the function's order."""
        diff, nondiff = iter(self.diff_args(values)), iter(self.nondiff_args)
        return [next(nondiff if n in self.nondiff_argnums else diff) for n in range(self._count)]

    def run(self, function: Callable[..., R], values: Sequence[Value]) -> R:
        """Call a function on the rebuilt arguments. It must set nothing in a module's copy."""
        args = self.all_args(values)
        return call_on_copies(self.name, lambda x: function(*x), self._modules, args, True)

    def flatten_result(self, output: object) -> list[Value]:
        """Return the values in the function's result, and keep its treedef.

        The function and its rules must agree on the orders, so the first to return decides them.
        """
        what = f"the result of {self.name}"
        values, self.out_treedef = flatten_values(output, what, self.primals, self._result_orders)
        self._result_orders = self.out_treedef.orders
        return values

    def unpack_pair(self, output: object, second: str) -> Sequence[object]:
        """Check that a rule returned a pair, and return it. `second` names its second item."""
        if not isinstance(output, tuple | list) or len(output) != 2:
            problem = f"the rule of {self.name} must return a pair"
            raise usage_error(problem, f"return (result, {second})")
        return output

    def flatten_cotangents(self, output: object, primals: Sequence[Value]) -> list[Value]:
        """Check what a backward rule returned, and flatten it, with zeros for each None."""
        what, treedefs = f"the backward rule of {self.name}", self._treedef.children
        if not isinstance(output, tuple | list) or len(output) != len(treedefs):
            problem = f"{what} must return a tuple of {len(treedefs)}"
            raise usage_error(problem, "give a cotangent or None for each differentiable argument")
        leaves = [
            leaf
            for treedef, x in zip(treedefs, output)
            for leaf in ([None] * treedef.size if x is None else tree._flatten_up_to(treedef, x))
        ]
        cotangents = [
            None if leaves[n] is None else as_value(leaves[n], what, self.primals)
            for n in self._arrays
        ]
        for x, primal in zip(cotangents, self._arrays.values()):
            if x is not None and x.shape != primal.shape:
                problem = f"{what} gave shape {x.shape}"
                raise usage_error(problem, f"it must give shape {primal.shape}")
        arranged = [x and views.arrange(x, axes) for x, axes in zip(cotangents, self._orders)]
        return as_rule_zeros(arranged, primals)


class _CustomFunction(Generic[P, R]):
    """What `custom_vjp` and `custom_jvp` share. Pickles hold the names of its attributes."""

    __name__: str
    __wrapped__: Callable[P, R]
    _rule: object = None
    _define_method: str  # the method that sets `_rule`, for messages

    def __init__(self, fun: Callable[P, R], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun, updated=())
        self.fun: Callable[P, R] = fun
        self.nondiff_argnums = tuple(nondiff_argnums)

    def _make_op(
        self, call: _CustomCall, function: FlatFunction, closure: Closure
    ) -> HigherOrderOp:
        """Return the op for one call, with the user's rule adapted to flat values."""
        raise NotImplementedError

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        fun: Callable[..., R] = self.fun
        name = getattr(fun, "__name__", "a custom function")
        if self._rule is None:
            raise usage_error(f"{name} has no rule yet", f"call its {self._define_method} first")
        positional: Sequence[object] = args
        if inspect.isfunction(self.fun) or kwargs:
            bound = inspect.signature(fun).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise usage_error(f"{name} has keyword-only arguments", "make them positional")
            positional = bound.args
        nondiff_argnums = sorted(normalize_argnums(self.nondiff_argnums, len(positional), name))
        call = _CustomCall(positional, nondiff_argnums, name)
        if not under_derivative() and not any(map(requires_grad, call.primals)):
            return call.run(fun, call.primals)
        if any(isinstance(x, Array) and requires_grad(x) for x in tree.leaves(call.nondiff_args)):
            problem = f"an argument in the nondiff_argnums of {name} is being differentiated"
            raise usage_error(problem, "pass it through wgarray.stop_gradient")
        return self._invoke(fun, call)

    def _invoke(self, fun: Callable[..., R], call: _CustomCall) -> R:
        """Make the call as a higher-order op, so that a derivative uses the rule."""

        def flat_fun(values: list[Value]) -> list[Value]:
            return call.flatten_result(call.run(fun, values))

        def with_closure(values: list[Value]) -> list[Value]:
            state, results = closure.call(flat_fun, values)
            return [*state, *results]

        closure, capture = Closure(), capturing()
        if capture is not None and capture.under_derivative:  # the op will be part of a graph
            layouts = [_layouts.dense(x.shape, x.dtype) for x in call.primals]
            closure = Closure(*trace(call.name, flat_fun, layouts, stream_among(call.primals))[1:])
            # The op keeps these storages alive, so `jit` must not warn that the user kept them.
            for outer in in_progress():
                getattr(outer, "updated", set()).difference_update(closure.storages)
        inputs = [*call.primals, *map(whole, closure.storages)]
        op = self._make_op(call, with_closure, closure)
        results = invoke_with_state(op, inputs, closure.written)
        return call.out_treedef.strong().unflatten(results)


class custom_vjp(_CustomFunction[P, R]):
    """A function with a reverse-mode rule of your own, which `defvjp` gives it.

    It is called as `fun` is, and works on private copies of its arguments. Under `grad` alone, the
    rule's functions get ordinary arrays, so they may read them or call other libraries. Forward
    mode uses the transpose of the rule.

    Args:
        fun: The function. It may have no keyword-only parameters.
        nondiff_argnums: The positions of the arguments that get no cotangent. They may be anything.

    Examples:
        >>> import wgarray as np
        >>> @np.custom_vjp
        ... def clip_gradient(x):
        ...     return x
        >>> clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))
        >>> print(np.grad(lambda x: 5 * clip_gradient(x))(np.float32(2)))
        1.0
    """

    _define_method, _op_class = "defvjp", CustomVjpOp
    _rule: tuple[Callable[..., object], Callable[..., object]] | None

    def defvjp(self, fwd: Callable[..., object], bwd: Callable[..., object]) -> None:
        """Set the rule, as a forward function and a backward function.

        Args:
            fwd: `fwd(*args)` returns `(result, residuals)`. The residuals may be any tree.
            bwd: `bwd(*nondiff_args, residuals, cotangent)` returns a tuple with a cotangent for
                each differentiable argument. None stands for zero.
        """
        self._rule = fwd, bwd

    def _make_op(
        self, call: _CustomCall, function: FlatFunction, closure: Closure
    ) -> HigherOrderOp:
        assert self._rule is not None
        fwd, bwd = self._rule

        def flat_fwd(primals: list[Value]) -> tuple[list[Value], object]:
            output, residuals = call.unpack_pair(call.run(fwd, primals), "residuals")
            return call.flatten_result(output), tree.map(_snapshot, residuals)

        def rule(inputs: Sequence[Value]) -> tuple[list[Value], FlatFunction]:
            state, (results, residuals) = closure.call(flat_fwd, inputs)
            treedef, num_state = call.out_treedef.strong(), len(state)
            abstract_inputs, consts = placeholders_like(inputs), closure.constants(inputs)

            def flat_bwd(cotangents: list[Value]) -> list[Value]:
                saved = tree.map(_snapshot, residuals)
                cotangent = treedef.unflatten(map(copy, cotangents[num_state:]))

                def on_saved(saved: object) -> object:
                    return bwd(*call.nondiff_args, saved, cotangent)

                _, output = closure.call(
                    lambda _: call_on_copies(call.name, on_saved, residuals, saved, True), consts
                )
                flat = call.flatten_cotangents(output, abstract_inputs[: len(call.primals)])
                return [*flat, *map(zeros_like, closure.constants(abstract_inputs))]

            return state + results, flat_bwd

        return self._op_class(function, rule, closure)


class StructuralRule(custom_vjp[P, R]):
    """A `custom_vjp` whose backward rule only adds and moves cotangents, and calls `pulled_back`.

    Such a rule keeps structural zeros even inside a loop, where no `LinearTrace` can follow them.
    """

    _op_class = StructuralVjpOp


class custom_jvp(_CustomFunction[P, R]):
    """A function with a forward-mode rule of your own, which `defjvp` or `defjvps` gives it.

    It is called as `fun` is, and works on private copies of its arguments. The rule must be linear
    in the tangents, since reverse mode transposes it.

    Args:
        fun: The function. It may have no keyword-only parameters.
        nondiff_argnums: The positions of the arguments that get no tangent. They may be anything.

    Examples:
        >>> import wgarray as np
        >>> @np.custom_jvp
        ... def straight_through(x):
        ...     return np.floor(x)
        >>> @straight_through.defjvp
        ... def rule(primals, tangents):
        ...     return straight_through(*primals), tangents[0]
        >>> print(*np.value_and_grad(straight_through)(np.float32(2.5)))
        2.0 1.0
    """

    _define_method = "defjvp"
    _rule: Callable[..., object] | None

    def defjvp(self, jvp: JvpRule) -> JvpRule:
        """Set the rule, and return it, so that this method can be a decorator.

        Args:
            jvp: `jvp(*nondiff_args, primals, tangents)` returns `(result, tangent)`. `primals` and
                `tangents` are tuples, with an entry for each differentiable argument.
        """
        self._rule = jvp
        return jvp

    def defjvps(self, *jvps: Callable[..., object] | None) -> None:
        """Set the rule, as a sum with a term for each argument. There may be no `nondiff_argnums`.

        Args:
            *jvps: For each argument, a function `jvp(tangent, result, *primals)` that returns its
                term of the result's tangent, or None if that term is zero.
        """
        if self.nondiff_argnums:
            raise usage_error("defjvps does not go with nondiff_argnums", "use defjvp")
        fun: Callable[..., R] = self

        def rule(primals: Sequence[object], tangents: Sequence[object]) -> tuple[R, object]:
            result = fun(*primals)
            terms = [jvp(x, result, *primals) for jvp, x in zip(jvps, tangents, strict=True) if jvp]
            return result, tree.map(_sum_of_terms, result, *terms)

        self.defjvp(rule)

    def _make_op(
        self, call: _CustomCall, function: FlatFunction, closure: Closure
    ) -> HigherOrderOp:
        assert self._rule is not None
        jvp = self._rule

        def flat_jvp(
            tangents: Sequence[Value], primals: list[Value]
        ) -> tuple[list[Value], list[Value]]:
            def on_arguments(*args: object) -> object:
                own = tuple(x for n, x in enumerate(args) if n not in call.nondiff_argnums)
                return jvp(*call.nondiff_args, own, call.diff_args(tangents, _host_tangent))

            output, tangent = call.unpack_pair(call.run(on_arguments, primals), "tangent")
            results, what = call.flatten_result(output), f"the tangent of {call.name}"
            return results, values_like(call.out_treedef, results, tangent, what)

        def rule(
            inputs: Sequence[Value], tangents: Sequence[Value]
        ) -> tuple[list[Value], list[Value]]:
            on_primals = functools.partial(flat_jvp, tangents)
            state, (results, tangents_out) = closure.call(on_primals, inputs)
            return state + results, [*map(zeros_like, state), *tangents_out]

        return CustomJvpOp(function, rule, closure)
