"""Products of one small matrix with many vectors."""

import numpy
import pytest
from support import assert_same, check, counted, sample, tolerance

import wgarray as wg

pytestmark = pytest.mark.native_only


def whole(*shape, seed=0):
    return sample(shape, "int8", seed).astype("f4") // 64


def apply(np, gate, state, qubits):
    axes = range(len(qubits), 2 * len(qubits))
    return np.moveaxis(np.tensordot(gate, state, (axes, qubits)), range(len(qubits)), qubits)


def test_gates_on_any_qubits_take_one_pass_and_one_shader():
    gate, state = whole(2, 2, 2, 2), whole(*[2] * 13, seed=1)
    on_device, found, compiles = wg.array(gate), wg.array(state), 0
    for qubits in (0, 1), (12, 3), (5, 9), (11, 12), (7, 1), (2, 10):
        with counted() as counts:
            found = apply(wg, on_device, found, qubits)
        assert counts["dispatches"] == 1 and counts["extra_bytes"] <= state.nbytes
        state, compiles = apply(numpy, gate, state, qubits), compiles + counts["compiles"]
    assert compiles <= 1
    assert_same(found, state)


@pytest.mark.parametrize(
    "call",
    [
        lambda np, a, x: a @ x,
        lambda np, a, x: a[::-1] @ x[0, :, ::-1],
        lambda np, a, x: x.mT @ a.T,
        lambda np, a, x: np.tensordot(x, a, (1, 1)),
        lambda np, a, x: np.tensordot(a, x.T, (1, 1)),
        lambda np, a, x: np.einsum("ij,kjl->kil", a, x),
        lambda np, a, x: x[0].T @ a.T + a[:, 0],
        lambda np, a, x: x[:, :3].__iadd__(a @ x),
    ],
)
def test_layouts(call):
    check(call, whole(3, 4), whole(2, 4, 1030, seed=1))


def test_vectors_that_lie_badly_are_copied_first():
    check(lambda np, a, x: np.tensordot(a, x.T, (1, 0)), whole(3, 4), whole(70, 20, 4, seed=1))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["int64", "complex128"])
def test_dtypes(dtype):
    a, x = sample((8, 3), dtype), sample((1100, 3), dtype, 1)
    check(lambda np, a, x: x @ a.T, a, x, scaled_atol=tolerance(dtype))


@pytest.mark.slow
def test_an_unused_result_masks_an_infinite_element():
    a, x = whole(3, 4) + 3, whole(4, 1030, seed=1)
    a[1, 2], x[0, 9] = numpy.inf, numpy.inf
    by_a, by_x = wg.grad(lambda a, x: (a @ x)[0, 5], (0, 1))(wg.array(a), wg.array(x))
    assert_same(by_a, numpy.pad(x[None, :, 5], [(0, 2), (0, 0)]))
    assert_same(by_x, numpy.pad(a[0, :, None], [(0, 0), (5, 1024)]))
