"""Functions with derivatives of the user's own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray import _layouts, tree
from wgarray._array import core
from wgarray._array.convert import stream_among
from wgarray._array.core import Array
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.trace import capturing, in_progress, requires_grad, under_derivative
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke, placeholder, share, stream_for, whole
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import copy, zeros_like
from wgarray._primitives.reduce import SUM, reduce
from wgarray._transforms.batch_trace import BatchTrace, over_batch
from wgarray._transforms.boundary import Mould, alike, as_value, misuse, positions, split
from wgarray._transforms.closures import Closure, transformed_closure
from wgarray._transforms.jvp_trace import Function, or_zeros
from wgarray._transforms.tracing import invoke_with_state, result_layouts, trace
from wgarray._transforms.vjp_trace import linearize


def _outlines(values: Sequence[Value]) -> list[Value]:
    """Their shapes, dtypes and devices, which hold no memory until the backward pass."""
    return [placeholder(_layouts.dense(x.shape, x.dtype), stream_for([x])) for x in values]


class _Custom(HigherOrderOp):
    """A function of flat values, with one rule of the same form as the method that it serves."""

    inline = True

    def __init__(self, function: Function, rule: Callable[..., Any], closure: Closure) -> None:
        self.function, self.rule, self.closure = function, rule, closure

    def require_constant_closure(self, moving: Sequence[Any]) -> None:
        if any(self.closure.own(moving)):
            raise transformed_closure()

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        given, stream = [copy(x) for x in inputs], stream_among(inputs)
        graph, _, written = trace("a custom function", lambda _: self.function(given), [], stream)
        return result_layouts(graph)[len(written) :]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        return [copy(x) for x in self.function([copy(x) for x in inputs])]

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        """The same trace is entered again, since the functions may close over its values."""
        function = functools.partial(over_batch, self.function, batched=batched, trace=trace)
        rule = functools.partial(self.batched_rule, trace, batched)
        results = invoke(type(self)(function, rule, self.closure), inputs)
        return results, [True] * len(results)

    def batched_rule(self, trace: BatchTrace, batched: Sequence[bool], *args: Any) -> Any:
        raise NotImplementedError


class _WithTangents(_Custom):
    def jvp(self, inputs: Sequence[Value], tangents: Sequence[Value | None]) -> Any:
        self.require_constant_closure(tangents)
        return self.rule(inputs, or_zeros(tangents, inputs))

    def batched_rule(self, trace: BatchTrace, batched: Sequence[bool], *args: Any) -> Any:
        n = len(batched)

        def flat(given: list[Value]) -> list[Value]:
            return [x for part in self.rule(given[:n], given[n:]) for x in part]

        found = over_batch(flat, [*args[0], *args[1]], [*batched, *batched], trace)
        return found[: len(found) // 2], found[len(found) // 2 :]


class _WithPullback(_Custom):
    def linearize(self, inputs: Sequence[Value], wanted: Sequence[bool]) -> Any:
        self.require_constant_closure(wanted)
        results, pull = self.rule(inputs)
        models = _outlines(results)
        return results, lambda given: pull(or_zeros(given, models))

    def jvp(self, inputs: Sequence[Value], tangents: Sequence[Value | None]) -> Any:
        """The pullback is linear, so its own pullback pushes tangents forward."""
        self.require_constant_closure(tangents)
        results, pull = self.rule(inputs)
        wanted = [is_inexact(x.dtype) for x in results]
        _, push = linearize(pull, [zeros_like(x) for x in results], wanted)
        return results, push(tangents, last=True)

    def batched_rule(self, trace: BatchTrace, batched: Sequence[bool], *args: Any) -> Any:
        pulls = []

        def forward(given: list[Value]) -> Any:
            results, pull = self.rule(given)
            pulls.append(pull)
            return results

        def backward(given: list[Value]) -> list[Value]:
            found = over_batch(pulls[0], given, [True] * len(given), trace)
            return [x if b else reduce(SUM, x, (0,)) for x, b in zip(found, batched)]

        return over_batch(forward, args[0], batched, trace), backward


def _snapshot(x: Any) -> Any:
    if isinstance(x, Array):
        return core.like(x, share(x))
    return x.copy() if isinstance(x, numpy.ndarray) else x


class _Call:
    """One call's arguments. Its device arrays are the flat inputs; `result` is set by each run."""

    result: Mould

    def __init__(self, args: Sequence[Any], fixed: list[int], name: str) -> None:
        self.name, self._count, self._fixed = name, len(args), fixed
        self.static = [_snapshot(args[place]) for place in fixed]
        free = tuple(x for place, x in enumerate(args) if place not in fixed)
        leaves, self.structure = tree.flatten(free)
        self.leaves = [_snapshot(x) if isinstance(x, Array) else x for x in leaves]
        self._places = [place for place, x in enumerate(self.leaves) if isinstance(x, Array)]
        self.inputs = [as_value(self.leaves[place], name, self.leaves) for place in self._places]

    def free(self, values: Sequence[Value], others: Callable[[Any], Any] = lambda x: x) -> Any:
        """The differentiable arguments, around other arrays."""
        given = {n: core.like(self.leaves[n], copy(x)) for n, x in zip(self._places, values)}
        found = [given[n] if n in given else others(x) for n, x in enumerate(self.leaves)]
        return tree.unflatten(self.structure, found)

    def arguments(self, values: Sequence[Value]) -> list[Any]:
        free, static = iter(self.free(values)), iter(self.static)
        return [next(static if place in self._fixed else free) for place in range(self._count)]

    def flat(self, output: Any) -> list[Value]:
        values, self.result = split(output, f"the result of {self.name}", self.inputs)
        return values

    def pair(self, found: Any, second: str) -> Any:
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise misuse(
                f"the rule of {self.name} must return a pair", f"return (result, {second})"
            )
        return found

    def cotangents(self, found: Any, inputs: Sequence[Value]) -> list[Value]:
        """From what a backward rule returned, where None stands for zeros."""
        what, parts = f"the backward rule of {self.name}", self.structure.children
        if not isinstance(found, tuple | list) or len(found) != len(parts):
            problem = f"{what} must return a tuple of {len(parts)}"
            raise misuse(problem, "give a cotangent or None for each differentiable argument")
        leaves = [
            leaf
            for part, x in zip(parts, found)
            for leaf in ([None] * part.size if x is None else tree._leaves_like(part, x))
        ]
        given = [
            None if leaves[n] is None else as_value(leaves[n], what, self.inputs)
            for n in self._places
        ]
        for x, model in zip(given, inputs):
            if x is not None and x.shape != model.shape:
                raise misuse(f"{what} gave shape {x.shape}", f"it must give shape {model.shape}")
        return or_zeros(given, inputs)


class _CustomFunction:
    _rule: Any = None
    _definer: str

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun, updated=())
        self.fun, self.nondiff_argnums = fun, tuple(nondiff_argnums)

    def _routine(self, call: _Call, function: Function, closure: Closure) -> HigherOrderOp:
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = getattr(self.fun, "__name__", "a custom function")
        if self._rule is None:
            raise misuse(f"{name} has no rule yet", f"call its {self._definer} first")
        if inspect.isfunction(self.fun) or kwargs:
            bound = inspect.signature(self.fun).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise misuse(f"{name} has keyword-only arguments", "make them positional")
            args = bound.args
        call = _Call(args, sorted(positions(self.nondiff_argnums, len(args), name)), name)
        if not under_derivative() and not any(map(requires_grad, call.inputs)):
            return self.fun(*call.arguments(call.inputs))
        if any(isinstance(x, Array) and requires_grad(x) for x in tree.leaves(call.static)):
            problem = f"an argument in the nondiff_argnums of {name} is being differentiated"
            raise misuse(problem, "pass it through wgarray.stop_gradient")
        return self._invoke(call)

    def _invoke(self, call: _Call) -> Any:
        def flat(values: list[Value]) -> list[Value]:
            return call.flat(self.fun(*call.arguments(values)))

        def function(values: list[Value]) -> list[Value]:
            state, results = closure.call(flat, values)
            return [*state, *results]

        closure, capture = Closure(), capturing()
        if capture is not None and capture.under_derivative:
            layouts = [_layouts.dense(x.shape, x.dtype) for x in call.inputs]
            closure = Closure(*trace(call.name, flat, layouts, stream_among(call.inputs))[1:])
            for outer in in_progress():  # the routine keeps them, and not the user
                getattr(outer, "updated", set()).difference_update(closure.storages)
        inputs = [*call.inputs, *map(whole, closure.storages)]
        results = invoke_with_state(self._routine(call, function, closure), inputs, closure.written)
        return call.result.strong().fill(results)


class custom_vjp(_CustomFunction):
    """Wrap a function, to give it a reverse-mode rule with `defvjp`.

    It works on private copies of its arguments. Under `grad` alone the rule's functions get
    ordinary arrays, and so may read them or call other libraries. Forward mode uses the transpose
    of the rule. The arguments at `nondiff_argnums` get no cotangent, and may be anything.
    """

    _definer = "defvjp"

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns `(result, residuals)`.

        `bwd(*nondiff_args, residuals, cotangent)` returns a tuple with a cotangent, or None, for
        each other argument.
        """
        self._rule = fwd, bwd

    def _routine(self, call: _Call, function: Function, closure: Closure) -> HigherOrderOp:
        fwd, bwd = self._rule

        def forward(inputs: list[Value]) -> tuple[list[Value], Any]:
            output, residuals = call.pair(fwd(*call.arguments(inputs)), "residuals")
            return call.flat(output), tree.map(_snapshot, residuals)

        def rule(inputs: Sequence[Value]) -> tuple[list[Value], Function]:
            state, (results, residuals) = closure.call(forward, inputs)
            mould, skipped = call.result.strong(), len(state)
            models, contents = _outlines(inputs), closure.own(inputs)

            def pull(given: list[Value]) -> list[Value]:
                rest = tree.map(_snapshot, residuals), mould.fill(map(copy, given[skipped:]))
                _, found = closure.call(lambda _: bwd(*call.static, *rest), contents)
                others = map(zeros_like, closure.own(models))
                return [*call.cotangents(found, models[: len(call.inputs)]), *others]

            return state + results, pull

        return _WithPullback(function, rule, closure)


class custom_jvp(_CustomFunction):
    """Wrap a function, to give it a forward-mode rule with `defjvp` or `defjvps`.

    The rule must be linear in the tangents, for reverse mode transposes it. The arguments at
    `nondiff_argnums` get no tangent, and may be anything.
    """

    _definer = "defjvp"

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """`jvp(*nondiff_args, primals, tangents)` returns `(result, tangent)`."""
        self._rule = jvp
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """For each argument, `jvp(tangent, result, *primals)` gives its share; or it is None."""
        if self.nondiff_argnums:
            raise misuse("defjvps does not go with nondiff_argnums", "use defjvp")

        def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            result = self(*primals)
            shares = [
                jvp(x, result, *primals) for jvp, x in zip(jvps, tangents, strict=True) if jvp
            ]
            return result, tree.map(lambda x, *xs: sum(xs, numpy.zeros_like(x)), result, *shares)

        self.defjvp(rule)

    def _routine(self, call: _Call, function: Function, closure: Closure) -> HigherOrderOp:
        def both(tangents: Sequence[Value], inputs: list[Value]) -> Any:
            given = call.free(inputs), call.free(tangents, _no_change)
            output, tangent = call.pair(self._rule(*call.static, *given), "tangent")
            results = call.flat(output)
            return results, alike(call.result, results, tangent, f"the tangent of {call.name}")

        def rule(inputs: Sequence[Value], tangents: Sequence[Value]) -> Any:
            state, (results, moved) = closure.call(functools.partial(both, tangents), inputs)
            return state + results, [*map(zeros_like, state), *moved]

        return _WithTangents(function, rule, closure)


def _no_change(x: Any) -> Any:
    """The tangent of a leaf that is on the host."""
    if isinstance(x, numpy.ndarray | numpy.generic):
        return numpy.zeros_like(x)[()]
    return 0.0 if isinstance(x, int | float | complex) else None
