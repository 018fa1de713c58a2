"""Making, viewing and joining arrays."""

import numpy
import pytest
from support import DTYPES, assert_same, check, sample

import wgarray as wg


def expressions(*sources):
    return pytest.mark.parametrize("source", sources)


def evaluate(source):
    return lambda np, x=None: eval(source, {"np": np, "x": x, "numpy": numpy})


@expressions(
    *(
        "np.array([[1, 2], [3, 4]])",
        "np.array([1.5, 2], 'f2', ndmin=3)",
        "np.array(3)",
        "np.array([])",
    ),
    *(
        "np.array([[1], [1, 2]])",
        "np.array([300], 'u1')",
        "np.array(range(3))",
        "np.array([2**63])",
    ),
    *("np.array([np.ones(2, 'f4'), [1, 2]])", "np.array([np.ones(2).sum(), 3])"),
    *("np.array([np.ones(1), np.ones(2)])", "np.asarray([1], copy=False)"),
    *("np.zeros((2, 3))", "np.ones(3, bool)", "np.zeros(-1)", "np.zeros(2.0)", "np.zeros(())"),
    *("np.full((2, 2), 7)", "np.full((2, 2), [1.5, 2])", "np.full(2, 2.7, 'i4')", "np.full(2, 1j)"),
    *("np.zeros_like([1, 2])", "np.ones_like(np.zeros(2, 'u1'), shape=(3,))", "np.empty((0, 3))"),
    *("np.full_like(np.arange(3), 0.5)", "np.eye(3)", "np.eye(2, 4, 1, int)", "np.eye(4, 2, -2)"),
    *(
        "np.eye(2, k=9)",
        "np.full(3, [[1, 2, 3]])",
        "np.identity(2, 'f4')",
        "np.arange(5)",
        "np.arange(9, 0, -2)",
        "np.arange(0)",
    ),
    *(
        "np.arange(1, 1.3, 0.1)",
        "np.arange(0.1, 9, 0.7, dtype='f4')",
        "np.arange(250, 260, dtype='u1')",
    ),
    *("np.arange(0, 5, 0)", "np.arange(2**40, 2**40 + 3)", "np.arange(np.arange(4).max())"),
    *("np.linspace(0, 0.7)", "np.linspace(0, 9, 5, dtype=int)", "np.linspace(1, 2, 1)"),
    *(
        "np.linspace(0, 1, 4, endpoint=False)",
        "np.linspace([0, 1], 5, 3, axis=1)",
        "np.linspace(0, 1, -1)",
    ),
    *(
        "np.meshgrid([1, 2], [3.0, 4, 5])",
        "np.meshgrid([1, 2], [3], [4, 5], indexing='ij', sparse=True)",
    ),
)
def test_creation(source):
    check(evaluate(source))


@expressions(
    *(
        "x.T",
        "x.mT",
        "x.transpose(1, 0, 2)",
        "x.transpose(0, 0, 1)",
        "x.reshape(6, -1)",
        "x.reshape(5, -1)",
    ),
    *(
        "x.T.reshape(-1)",
        "x[:, ::2].reshape(2, 2, 2, 2)",
        "x.reshape(4, 6, order='F')",
        "x.reshape(-1, -1)",
    ),
    *(
        "x.ravel()",
        "x[..., ::2].ravel()",
        "x.T.ravel('K')",
        "x.flatten()",
        "x.copy()",
        "x.astype('i4')",
    ),
    *("np.asarray(x)", "np.array(x)", "np.asfortranarray(x)", "np.ascontiguousarray(x.T)"),
    *(
        "x.swapaxes(0, -1)",
        "np.moveaxis(x, [0, 1], [2, 0])",
        "np.rollaxis(x, 0, 3)",
        "np.flip(x, 1)",
    ),
    *(
        "np.fliplr(x)",
        "np.flipud(x)",
        "np.rot90(x, 3)",
        "np.expand_dims(x, (0, -1))",
        "x[:1].squeeze()",
    ),
    *("x.squeeze(0)", "np.atleast_3d(x[0, 0])", "np.atleast_2d(x[0, 0])", "x.diagonal(1, 1, 2)"),
    *("x.diagonal(-1)", "np.broadcast_to(x[0], (2, 3, 4))", "np.broadcast_to(x, (3, 4))"),
    *(
        "np.split(x, 2, -1)[1]",
        "np.split(x, 2, 1)",
        "np.array_split(x, 2, 1)[0]",
        "np.hsplit(x, [1, 2])[2]",
    ),
    *("np.vsplit(x, 2)[1]", "np.dsplit(x, 2)[0]", "np.unstack(x, axis=1)[2]", "x.real", "x.imag"),
    *("x.view('u1')", "x.view('i8')", "x.T.view('u1')", "x.view('c8').imag"),
    "numpy.lib.stride_tricks.sliding_window_view(x, 2, -1)",
    "np.lib.stride_tricks.as_strided(x[:, :, :2], (2, 2), x.strides[1:])",
    "np.broadcast_to(x[0, 0], (2, 4)).ravel('K')",
)
def test_values_and_aliasing(source):
    def program(np, x):
        y = evaluate(source)(np, x)
        facts = np.array([np.shares_memory(x, y), y.flags.writeable, y.flags.c_contiguous])
        x[...] = x[::-1] + 1
        return y, facts

    check(program, numpy.arange(24, dtype="i4").reshape(2, 3, 4))


@expressions(
    *("np.concatenate([x, x[:1] > 0])", "np.concatenate([x, x.T], None)", "np.concatenate(x)"),
    *(
        "np.concatenate([x, x[:, :1]], -1, dtype='f8')",
        "np.concatenate([x, x.T])",
        "np.concatenate([])",
    ),
    *("np.concatenate([x, x[0]])", "np.concatenate([x], dtype=int)", "np.concatenate([x[0, 0]])"),
    *("np.concatenate([x[1:], x[:1]], out=x * 2)", "np.stack([x, x + 1], 1)", "np.stack([x, x.T])"),
    *("np.vstack([x, [1, 2, 3]])", "np.hstack([x[0], 4])", "np.dstack([x, x])"),
    *(
        "np.column_stack([x[:, 0], x])",
        "np.stack([x[i % 2] * i for i in range(40)])",
        "np.roll(x, 4)",
    ),
)
def test_joining(source):
    check(evaluate(source), sample((2, 3)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_contiguous_copies(dtype):
    check(lambda np, x: (x.T.copy(), np.concatenate([x[1:], x[::-2]])), sample((7, 9), dtype))


def test_raw_memory_access_is_checked():
    x = wg.zeros(6, "f4")
    with pytest.raises(ValueError, match="outside"):
        wg.lib.stride_tricks.as_strided(x, (4,), (8,))
    with pytest.raises(ValueError, match="read-only"):
        wg.nditer(wg.broadcast_to(x, x.shape), op_flags=["readwrite"])
    assert wg.arange(6, dtype="u1").reshape(2, 3).T.tobytes("A") == bytes(range(6))


def test_flags_strides_and_base():
    x = wg.zeros((3, 4), "i2")
    assert (x.strides, x[::-1, ::2].strides, x.nbytes) == ((8, 2), (-8, 4), 24)
    assert x.base is None and x[1:][1:].base is x and x.T.flags["F_CONTIGUOUS"]
    x.flags.writeable = False
    for target in (x, x[1:], wg.broadcast_to(x.copy(), (2, 3, 4))):
        with pytest.raises(ValueError, match="read-only"):
            target += 1


def test_parts_of_a_complex_array_are_writable():
    z = wg.zeros(3, "c8")
    z.real = [1, 2, 3]
    z.imag[1:] = z.real[:2]
    assert_same(z, numpy.array([1, 2 + 1j, 3 + 2j], "c8"))
