"""`export_onnx`, which traces a model, names its inputs, outputs and weights, and writes the file.

The translation of the traced graph is in `wgarray._onnx`.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import (
    Callable,
    Iterator,
    Sequence,
)
from typing import Any

import numpy

from wgarray import _layouts, tree
from wgarray._array import core
from wgarray._array.convert import device_dtype, download, stream_among, to_device
from wgarray._array.core import Array
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.primitive import Op
from wgarray._core.storage import Storage
from wgarray._core.trace import in_progress
from wgarray._core.value import Value
from wgarray._drafts import atomic_write
from wgarray._dtypes import is_complex
from wgarray._engine.apply import placeholder, share, whole
from wgarray._engine.capture import CaptureTrace
from wgarray._engine.graph import Equation, Reference
from wgarray._engine.stream import Stream
from wgarray._errors import user_line, with_user_line
from wgarray._kernels.products.attention import OUTPUT
from wgarray._kernels.products.operands import accumulator
from wgarray._onnx import protos, strides, tensors
from wgarray._onnx.strides import View
from wgarray._onnx.tensors import OnnxGraph, Tensor, Unsupported
from wgarray._onnx.translate import (
    PRIMITIVE_RULES,
    export_error,
    scalar_argument,
    translate,
    translate_formula,
)
from wgarray._primitives.attention import ATTENTION, AttentionSettings
from wgarray._primitives.elementwise import copy, is_whole
from wgarray.nn._functions.attention import AttentionForward, attention_formula
from wgarray.nn._module import Module

_ARRAYS = (Array, numpy.ndarray, numpy.generic)


class _ExportTrace(CaptureTrace):
    """A capture that records attention by its formula, rather than as a fused kernel.

    `lines` holds the user's line that first wrote to each storage, for error messages.
    """

    def __init__(self) -> None:
        super().__init__("export_onnx")
        self.lines: dict[Storage, tuple[str, int]] = {}

    def _note_write(self, storage: Storage) -> None:
        if self.is_written(storage):
            self.lines.setdefault(storage, user_line())

    def copied(self, source: Storage, target: Storage) -> None:
        super().copied(source, target)
        self._note_write(target)

    def process_op(
        self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        found = super().process_op(op, operands, scalars, stream)
        self._note_write(found._storage)
        return found

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        found = super().process_higher_order(op, inputs)
        if isinstance(op, AttentionForward):  # the graph drops the kernel, which nothing then reads
            found[0] = copy(op.formula(list(inputs))[0])
        return found


def _translate_attention(op: Op, equation: Equation, *operands: View) -> Tensor:
    """Translate the attention kernel, which a loop or a checkpoint has traced, by its formula.

    The kernel gives partial outputs with their peaks and sums. Here the partial output is the whole
    output, with a peak of 0 and a sum of 1.
    """
    results, is_causal, names, _ = op.params
    if results != (OUTPUT,):
        raise Unsupported("for a gradient")
    dtype, batch = accumulator(op.operands[0].dtype), op.result.shape[:-2]
    settings = AttentionSettings(float(scalar_argument(equation, dtype)), is_causal, 0.0)
    found = translate_formula(
        lambda x: attention_formula(settings, dict(zip(names, x))), equation, operands
    )
    tokens, features = found.shape[-2:]
    totals = tensors.reshape(tensors.cast(found, dtype), (*batch, 1, tokens * features))
    peaks, sums = (tensors.full((*batch, 1, tokens), value, dtype) for value in (0, 1))
    return tensors.concatenate([totals, peaks, sums], totals.ndim - 1)


PRIMITIVE_RULES[ATTENTION] = (
    _translate_attention  # added here, since the formula belongs to this layer
)


@contextlib.contextmanager
def _preserving_attributes(module: Module) -> Iterator[None]:
    """Restore all attributes afterwards, since one that `forward` sets would hold a placeholder."""
    saved = [(vars(part), dict(vars(part))) for part in module.modules()]
    try:
        yield
    finally:
        for attributes, old in saved:
            attributes.clear()
            attributes.update(old)


def _names(kind: str, given: Sequence[str] | None, count: int) -> list[str]:
    """Check and return the names of `count` inputs or outputs, or make the default ones."""
    if given is None:
        return [kind] if count == 1 else [f"{kind}_{n}" for n in range(count)]
    names = [given] if isinstance(given, str) else list(given)
    if not all(isinstance(name, str) and name for name in names):
        raise TypeError(f"{kind}_names must be strings that are not empty, not {given!r}")
    if len(names) != count:
        raise ValueError(f"{kind}_names has {len(names)} names, but there are {count} {kind}s")
    return names


def _weight(storage: Storage, name: str, x: Array | None) -> Tensor:
    """Return the contents of a storage from outside the trace, as a constant called `name`.

    `x` is the parameter or buffer that views the storage, if there is one.
    """
    layout = storage.node.layout
    if x is None or is_whole(x):
        return tensors.constant(download(whole(storage) if x is None else x), None, name)
    is_all = x.size == layout.size and x.dtype == layout.dtype
    if not is_all or not _layouts.is_injective(x.shape, x._layout.strides):
        return tensors.constant(download(whole(storage)), None, f"{name}.base")
    values = tensors.constant(download(x), None, name)
    target = strides.View(tensors.full(layout.shape, 0, x.dtype), x._layout, x._offset)
    return strides.written(target, values)


def _result(x: object) -> Value:
    if not isinstance(x, _ARRAYS):
        raise TypeError(f"an exported model must return arrays, not {type(x).__name__}")
    return copy(to_device(x))


def export_onnx(
    model: Callable[..., Any],
    args: object,
    path: str | os.PathLike[str],
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> None:
    """Write `model(*args)` as an ONNX file of opset 20. It needs the `onnx` extra.

    The model is traced as by `jit`, so it may be any NumPy code that reads no values. The file's
    shapes and dtypes are fixed at those of the examples. Its results are the model's, except for
    rounding and the signs of zeros, and a bad index makes the runtime raise. The model is left as
    it was, and so is any file at `path` if the export fails.

        nn.export_onnx(model.eval(), np.zeros((1, 4), "float32"), "model.onnx")

    Args:
        model: A module, whose parameters and buffers keep their state-dict keys, or any function
            of arrays. It returns an array or a tree of them, whose leaves are the file's outputs.
        args: An example array, or a tuple of arguments. The arrays among their leaves are the
            file's inputs; anything else, such as a Python number, is frozen.
        path: Where to write.
        input_names: A name for each input, by default "input", or "input_0", "input_1" and so on.
        output_names: A name for each output, by default "output", or "output_0" and so on.

    Raises:
        NotImplementedError: For an operation that has no translation, a random draw, or a write to
            an array that outlives the call. The last two happen in training mode: call `eval()`.
    """
    protos.require_onnx()
    if in_progress():
        raise TypeError(
            with_user_line(f"export_onnx is called inside {in_progress()[-1].name}", "move it")
        )
    owner = getattr(model, "__self__", getattr(model, "__wrapped__", model))
    module = owner if isinstance(owner, Module) else Module()
    named = [*module.named_parameters(), *module.named_buffers()]
    leaves, structure = tree.flatten(args if isinstance(args, tuple) else (args,))
    stream = stream_among([*leaves, *(x for _, x in named)])
    given = {
        place: placeholder(_layouts.dense(x.shape, device_dtype(x.dtype)), stream)
        for place, x in enumerate(leaves)
        if isinstance(x, _ARRAYS)
    }
    input_names = _names("input", input_names, len(given))

    capture = _ExportTrace()

    def run_model() -> tuple[list[object], list[Reference]]:
        for place, x in given.items():
            old = leaves[place]
            is_scalar = core.is_scalar(old) if isinstance(old, Array) else numpy.isscalar(old)
            leaves[place] = (core.result if is_scalar else core.wrap)(share(x))
        results = tree.leaves(model(*tree.unflatten(structure, leaves)))
        return results, [capture.refer(_result(x)) for x in results]

    with _preserving_attributes(module):
        results, references = capture.run_inside(run_model)
    if not results:
        raise ValueError("an exported model must return at least one array")
    output_names = _names("output", output_names, len(results))
    names = [*input_names, *output_names, *(name for name, _ in named)]
    if repeated := {name for name in (*input_names, *output_names) if names.count(name) > 1}:
        raise ValueError(f"inputs, outputs and weights need distinct names, not {sorted(repeated)}")

    own = [x._storage for x in given.values()]
    outside = [storage for storage in capture.outside if storage not in own]
    graph = capture.graph([*own, *outside], references, [])
    keys = {x._storage: (name, x) for name, x in reversed(named)}
    inputs = [Tensor(x.shape, x.dtype) for x in given.values()]
    for tensor, name in zip(inputs, input_names):
        tensor.name = name
    weights = [_weight(storage, *keys.get(storage, ("", None))) for storage in outside]
    try:
        outputs = translate(graph, inputs + weights)
    except Unsupported as error:
        raise export_error(f"a result {error}", "convert it with astype", user_line()) from None
    if complexes := [x.dtype for x in (*inputs, *outputs) if is_complex(x.dtype)]:
        raise export_error(
            f"an input or a result of {complexes[0]}", "use real arrays", user_line()
        )
    for storage in filter(capture.is_written, outside):
        what = repr(keys[storage][0]) if storage in keys else "an array from outside"
        remedy = "for BatchNorm, call the model's eval() first; pass other state in and return it"
        raise export_error(f"a write to {what}", remedy, capture.lines[storage])

    title = getattr(model, "__name__", type(model).__name__)
    data = protos.serialized(title, OnnxGraph(inputs, outputs), output_names, names)
    with atomic_write(path) as draft, open(draft, "wb") as file:
        file.write(data)
