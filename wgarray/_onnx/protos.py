"""Serialisation of expressions as ONNX's protocol buffers. Only this file uses the onnx package."""

import itertools
from collections import ChainMap
from collections.abc import (
    Iterable,
    Sequence,
)
from types import ModuleType
from typing import Any

import numpy

from wgarray._dtypes import DType
from wgarray._layouts import Shape
from wgarray._onnx.tensors import OnnxGraph, OnnxNode, Tensor
from wgarray._types import HostArray

# The versions of ONNX 1.15, which is the first with Gelu, and with IsInf for every float.
OPSET, IR_VERSION = 20, 9
# The most bytes of constants: protobuf's limit for a message, less room for the nodes.
MAX_BYTES = 2**31 - 2**24

# The names in a graph and those around it: one for each input tensor, and a list of output names
# for each node and for each node's contents.
Scope = ChainMap[object, Any]


def require_onnx() -> ModuleType:
    """Return the onnx package, or raise ImportError that says how to install it."""
    try:
        import onnx
    except ImportError as error:
        raise ImportError(
            "export_onnx needs the onnx package: pip install wgarray[onnx]"
        ) from error
    return onnx


class _Writer:
    """Turns expressions into protos. It names values, and writes equal nodes or constants once."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._onnx = require_onnx()
        self._taken, self._serials = set(taken), itertools.count()
        self._literals: dict[tuple[DType, Shape, bytes], str] = {}
        self.constants: dict[str, HostArray] = {}

    def _fresh(self, stem: str) -> str:
        """Return a new name that starts with `stem`."""
        names = (f"{stem}_{serial}" for serial in self._serials)
        return next(name for name in names if name not in self._taken)

    def _name(self, x: Tensor, scope: Scope) -> str:
        """Return the name of `x` in the file. If it is a constant, add it to `constants`."""
        if x.data is None:
            return str(scope[x] if x.node is None else scope[x.node][x.slot])
        name = x.name
        if not name:
            key = x.dtype, x.shape, x.data.tobytes()
            name = self._literals[key] = self._literals.get(key) or self._fresh("constant")
        self.constants[name] = x.data
        return name

    def _declared(self, name: str, x: Tensor) -> object:
        """Return the proto that declares a graph's input or output."""
        return self._onnx.helper.make_tensor_value_info(name, self._attribute(x.dtype), x.shape)

    def _attribute(self, value: object) -> object:
        """Return an attribute's value as ONNX takes it, in which a dtype is a number."""
        is_dtype = isinstance(value, numpy.dtype)
        return self._onnx.helper.np_dtype_to_tensor_dtype(value) if is_dtype else value

    def _write(self, node: OnnxNode, scope: Scope, protos: list[object]) -> None:
        """Append the proto for `node`, unless an equal node is in scope already."""
        inputs = tuple(self._name(x, scope) for x in node.inputs)
        bodies = {k: x for k, x in node.attributes.items() if isinstance(x, OnnxGraph)}
        key = node if bodies else (node.operator, inputs, repr(node.attributes))
        if key not in scope:
            attributes = {k: self._attribute(x) for k, x in node.attributes.items()}
            for name, body in bodies.items():
                attributes[name] = self.graph(self._fresh(name), body, scope.new_child())
            names = scope[key] = [self._fresh(node.operator.lower()) for _ in range(node.count)]
            make = self._onnx.helper.make_node
            protos.append(make(node.operator, inputs, names, names[0], **attributes))
        scope[node] = scope[key]

    def graph(
        self, title: str, body: OnnxGraph, scope: Scope, output_names: Sequence[str] = ()
    ) -> object:
        """Return the proto for a graph.

        A node goes in the first graph that needs it, and the subgraphs of that one use it by name.
        """
        helper, protos = self._onnx.helper, list[object]()
        scope.update((x, x.name or self._fresh("argument")) for x in body.inputs)
        pending = [x.node for x in reversed(body.outputs) if x.node]
        while pending:
            node = pending.pop()
            if node in scope:
                continue
            needs = [
                x.node for x in (*node.inputs, *node.captured) if x.node and x.node not in scope
            ]
            if needs:
                pending += [node, *reversed(needs)]
            else:
                self._write(node, scope, protos)
        names = output_names or [self._fresh("result") for _ in body.outputs]
        for x, name in zip(body.outputs, names):  # an output may be an input, or a duplicate
            protos.append(helper.make_node("Identity", [self._name(x, scope)], [name], name))
        inputs = [self._declared(scope[x], x) for x in body.inputs]
        outputs = list(map(self._declared, names, body.outputs))
        return helper.make_graph(protos, title, inputs, outputs)


def serialized(
    title: str, body: OnnxGraph, output_names: Sequence[str], taken: Iterable[str]
) -> bytes:
    """Return the bytes of a model that has passed ONNX's checker.

    `taken` holds all the names of the inputs, outputs and weights.
    """
    onnx, writer = require_onnx(), _Writer(taken)
    graph = writer.graph(title, body, ChainMap(), output_names)
    nbytes = sum(x.nbytes for x in writer.constants.values())
    if nbytes > MAX_BYTES:
        raise ValueError(
            f"the model's arrays take {nbytes:,} bytes, but an ONNX file holds at most 2 GiB; "
            "export it in parts, or shrink it with half() or quantize_model"
        )
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="wgarray"
    )
    for name, x in writer.constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(x, name))
    data: bytes = model.SerializeToString()
    onnx.checker.check_model(data, full_check=True)
    return data
