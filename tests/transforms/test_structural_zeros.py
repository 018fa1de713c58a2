"""A structural zero masks an infinite slope, and a computed zero never does."""

import math

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg
from wgarray.nn import functional

NAN = math.nan


def floats(values, dtype="f4"):
    return wg.array(values, dtype)


def reverse(f, x):
    return wg.grad(f)(x)


def forward(f, x):
    return wg.jacfwd(f)(x)


both_modes = pytest.mark.parametrize("gradient", [reverse, forward])


def assert_true_or_nan(got, true):
    got = numpy.array(got)
    assert (numpy.isnan(got) | numpy.isclose(got, true)).all(), got


def assert_gradient(got, want):
    """Check the values, and that no zero shows a sign."""
    got = numpy.array(got)
    numpy.testing.assert_allclose(got, want, 2e-3 if got.dtype == "f2" else 1e-5, equal_nan=False)
    assert not (numpy.signbit(got.real) & (got.real == 0)).any()


def through_a_write(y):
    out = wg.zeros(3, "f4")
    out[:2] = y
    return wg.cos(out[::-1]).sum()


# Each takes the square roots of two zeros, and is smooth in their squares, with this slope.
COMPUTED = {
    "cos": (lambda y: wg.cos(y).sum(), -0.5),
    "square": (lambda y: (y * y).sum(), 1),
    "negated": (lambda y: (-(y**2)).sum(), -1),
    "subtracted": (lambda y: wg.cos(1 - (1 - y)).sum(), -0.5),
    "reduced": (lambda y: wg.cos(y[:, None] * wg.ones(3, "f4")).mean(1).sum(), -0.5),
    "gathered": (lambda y: wg.cos(y[wg.array([1, 0, 1])]).sum(), [-0.5, -1]),
    "written": (through_a_write, -0.5),
    "product": (lambda y: wg.cos(y[:, None] @ -wg.ones((1, 1), "f4")).sum(), -0.5),
    "tiles": (lambda y: wg.cos(wg.tile(y, (20, 1)).T @ -wg.eye(20, dtype="f4")).sum(), -10),
    "narrowed": (lambda y: wg.cos(y.astype("f2")).sum(), -0.5),
    "complex": (lambda y: wg.exp(1j * y).real.sum(), -0.5),
}


@both_modes
@pytest.mark.parametrize("name", COMPUTED)
def test_a_computed_zero_does_not_cancel_an_infinity(gradient, name):
    f, slope = COMPUTED[name]
    assert_true_or_nan(gradient(lambda x: f(wg.sqrt(x)), wg.zeros(2, "f4")), slope)


@both_modes
def test_singular_parts_of_smooth_functions(gradient):
    for f, x, slope in [
        (lambda x: wg.arccos(x) ** 2, 1, -2),
        (lambda x: wg.exp(wg.log(x)), 0, 1),
        (lambda x: 1 / (1 + 1 / x), 0, 1),
        (lambda x: wg.cbrt(x**3), 0, 1),
        (lambda x: wg.sqrt(x) * wg.sqrt(x), 0, 1),
    ]:
        assert_true_or_nan(gradient(f, floats(x)), slope)


def test_an_underflow_is_a_computed_zero():
    for f, dtype in [
        (lambda x: wg.sqrt(x) * -1e-30 * 1e-30, "f4"),
        (lambda x: wg.sqrt(x) * -1e-4 * 1e-4, "f2"),
        (lambda x: wg.sqrt(x).astype("f4") * -1e-20, "f2"),
    ]:
        assert not numpy.isfinite(numpy.array(wg.grad(f)(floats(0, dtype))))


def overwritten(y):
    y = y.copy()
    y[0] = 1
    return y.sum()


def scattered(y):
    y = y.copy()
    y[wg.array([0])] = 1
    return y.sum()


def masked_write(y):
    y = y.copy()
    y[~last_two()] = 1
    return y.sum()


def last_two():
    return wg.array([False, True, True])


# Each reads only the last two of three elements, and adds them up.
UNREAD = {
    "where": lambda y: wg.where(last_two(), y, 0).sum(),
    "other branch": lambda y: wg.where(~last_two(), 7, y).sum(),
    "chain": lambda y: wg.where(last_two(), -wg.log(wg.exp(0 - y * 2)) / 2, 0).sum(),
    "slice": lambda y: y[1:].sum(),
    "elements": lambda y: y[1] + y[2],
    "flipped": lambda y: y[::-1][:2].sum(),
    "gather": lambda y: y[wg.array([2, 1, 1, 2])].sum() / 2,
    "mask": lambda y: y[numpy.array([False, True, True])].sum(),
    "boolean factor": lambda y: (y * last_two()).sum(),
    "overwritten": overwritten,
    "scattered": scattered,
    "masked write": masked_write,
    "sum where": lambda y: y.sum(where=last_two()),
    "nansum": lambda y: wg.nansum(y + floats([NAN, 0, 0])),
    "nanmean": lambda y: 2 * wg.nanmean(y + floats([NAN, 0, 0])),
    "maximum": lambda y: wg.maximum(y, 0.5).sum(),
    "fmin": lambda y: -wg.fmin(-y, -0.5).sum(),
    "clip": lambda y: wg.clip(y, 0.5, 9).sum(),
    "relu": lambda y: functional.relu(y - 0.5).sum(),
    "max": lambda y: y[:2].max() + y.max(),
    "sort": lambda y: wg.sort(y)[1:].sum(),
    "triu": lambda y: wg.triu(wg.broadcast_to(y, (3, 3)), 1)[0].sum(),
    "broadcast": lambda y: (y[:, None] * wg.ones(300, "f4")).mean(1)[1:].sum(),
    "cumsum": lambda y: wg.cumsum(y[::-1])[1],
    "roll": lambda y: wg.roll(y, -1)[:2].sum(),
    "pad": lambda y: functional.pad(y, (1, 1))[2:].sum(),
    "concatenate": lambda y: wg.concatenate([y, y])[4:].sum(),
    "narrowed": lambda y: y.astype("f2")[1:].sum(),
    "complex": lambda y: ((y * 1j).conj() * 1j)[1:].real.sum(),
    "correlate": lambda y: wg.correlate(y, wg.ones(2, "f4"))[1],
    "embedding": lambda y: functional.embedding(wg.array([2, 1]), y[:, None]).sum(),
    "max pool": lambda y: functional.max_pool1d(y[None, None], 2, 1).sum(),
    "mean pool": lambda y: 2 * functional.avg_pool1d(y[None, None], 2, 1)[0, 0, 1],
    "fft": lambda y: wg.fft.fft(y[:, None], 2)[1:, 0].real.sum(),
    "solve": lambda y: -(1 / wg.linalg.inv(-y[:, None, None] - 1))[1:].sum(),
    "cholesky": lambda y: (wg.linalg.cholesky(y[:, None, None] + 1) ** 2)[1:].sum(),
}
ROOTS, SLOPES = [0, 1, 4], [0, 0.5, 0.25]


@both_modes
@pytest.mark.parametrize("name", UNREAD)
def test_an_unread_element_adds_no_nan(gradient, name):
    assert_gradient(gradient(lambda x: UNREAD[name](wg.sqrt(x)), floats(ROOTS)), SLOPES)


@pytest.mark.thorough
@pytest.mark.parametrize("name", UNREAD)
def test_an_unread_element_adds_no_nan_at_second_order(name):
    def f(x):
        return UNREAD[name](wg.sqrt(x))

    want = numpy.diag([0, -1 / 4, -1 / 32])
    for outer, inner in (wg.jacfwd, wg.jacrev), (wg.jacrev, wg.jacrev), (wg.jacrev, wg.jacfwd):
        numpy.testing.assert_allclose(numpy.array(outer(inner(f))(floats(ROOTS))), want, atol=1e-6)


@pytest.mark.parametrize("jacobian", [wg.jacfwd, wg.jacrev])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_jacobian_keeps_its_zeros(jacobian, dtype):
    assert_gradient(jacobian(wg.sqrt)(floats([0, 1], dtype)), [[math.inf, 0], [0, 0.5]])
    assert_gradient(
        jacobian(lambda x: -wg.sqrt(x))(floats([0, 1], dtype)), [[-math.inf, 0], [0, -0.5]]
    )


def test_a_zero_that_the_user_gives_is_structural():
    x, v = floats([0, 1]), floats([0, -2])
    assert_gradient(wg.jvp(wg.sqrt, (x,), (v,))[1], [0, -1])
    assert_gradient(wg.vjp(wg.sqrt, x)[1](v)[0], [0, -1])


def test_a_zero_that_is_being_differentiated_is_not():
    def transformed(v):
        return wg.jvp(lambda x: wg.fft.fft(x).real, (wg.ones(2, "f4"),), (v,))[1][0]

    assert_gradient(wg.grad(transformed)(wg.zeros(2, "f4")), [1, 1])


@both_modes
def test_a_norm_has_no_slope_at_zero_and_no_false_curvature(gradient):
    zeros = wg.zeros(2, "f4")
    for f in wg.linalg.norm, lambda x: wg.linalg.norm(x, 3), wg.std, wg.nanstd:
        assert_gradient(gradient(f, zeros), [0, 0])
    second = wg.jacrev if gradient is reverse else wg.jacfwd
    for inner in wg.jacrev, wg.jacfwd:
        got = second(inner(lambda x: wg.linalg.norm(x) ** 2))(zeros)
        assert_true_or_nan(got, 2 * numpy.eye(2))
        assert_true_or_nan(second(inner(lambda x: x.std() ** 2))(zeros), numpy.eye(2) - 0.5)


PRODUCTS = {
    "matmul": lambda x, w: x @ w,
    "dot": wg.dot,
    "einsum": lambda x, w: wg.einsum("ik,kj->ij", x, w),
    "batched": lambda x, w: (x[:, None] @ w)[:, 0],
    "convolution": lambda x, w: functional.conv1d(x[:, :, None], w.T[:, :, None])[:, :, 0],
}


def padded_rows(rows, depth, width, dtype="f4"):
    """Return rows of which every third is NaN, a mask of the others, and some weights."""
    x, keep = abs(sample((rows, depth), dtype)) + 1, numpy.arange(rows) % 3 != 1
    x[~keep] = NAN
    return x, keep, sample((depth, width), dtype, 1)


def check_masked_product(product, *sizes):
    x, keep, w = padded_rows(*sizes)

    def masked(x, w):
        return wg.where(keep[:, None], wg.tanh(product(wg.sqrt(x), w * w / len(w)) / 64), 0).sum()

    def cut(x, w):
        return masked(wg.where(keep[:, None], x, 1), w)

    got, want = (wg.grad(f, (0, 1))(x, w) for f in (masked, cut))
    assert numpy.isfinite(numpy.array(want[1])).all() and want[1].any()
    assert_same(got, tuple(map(numpy.array, want)), rtol=1e-5)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("sizes", [(2, 2, 2), (2, 2, 64), (20, 20, 20)], ids=str)
def test_where_masks_through_a_product(name, sizes):
    check_masked_product(PRODUCTS[name], *sizes)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "sizes",
    [
        (3, 1, 5),
        (3, 5, 1),
        (600, 9, 9),
        (9, 9, 600),
        (70, 40, 70),
        (20, 20, 20, "f2"),
        (20, 20, 20, "f8"),
    ],
    ids=str,
)
def test_where_masks_through_a_product_of_any_size(sizes):
    check_masked_product(wg.matmul, *sizes)


@pytest.mark.parametrize("width", [2, 20])
def test_a_product_masks_each_term_by_itself(width):
    x, w = numpy.ones((20, 20), "f4"), numpy.ones((20, width), "f4")
    x[3, 5], keep = math.inf, numpy.ones((20, width), bool)
    keep[3, 1:] = False
    want = numpy.full(w.shape, 19.0)
    want[:, 0], want[5, 0] = 20, math.inf
    assert_gradient(wg.grad(lambda w: wg.where(keep, x @ w, 0).sum())(w), want)
    tangent = wg.jvp(lambda w: x @ w, (w,), (numpy.eye(20, width, dtype="f4"),))[1]
    assert_gradient(tangent[3], numpy.where(numpy.arange(width) == 5, math.inf, 1))


def test_a_convolution_leaves_out_the_pixels_of_unread_outputs():
    image = abs(sample((1, 3, 9, 9), "f4")) + 1
    image[..., 6:] = NAN

    def f(x, w):
        return functional.conv2d(wg.sqrt(x), w, stride=2, padding=1)[..., :3].sum()

    w = sample((4, 3, 3, 3), "f4")
    got, want = (wg.grad(f, (0, 1))(x, w) for x in (image, numpy.nan_to_num(image, nan=1)))
    assert_same(got, tuple(map(numpy.array, want)), rtol=1e-6)


def test_attention_leaves_out_padding():
    x, keep = abs(sample((2, 8, 4), "f4")) + 1, numpy.arange(8) < [[6], [0]]
    x[~keep] = NAN

    def f(x, w):
        y = wg.sqrt(x) @ w
        values = wg.where(keep[..., None], y, 0)
        found = functional.scaled_dot_product_attention(y, y, values, keep[:, None])
        return wg.where(keep[..., None], found, 0).sum()

    w = sample((4, 4), "f4") / 8
    got, want = (wg.grad(f, (0, 1))(y, w) for y in (x, numpy.nan_to_num(x, nan=1)))
    assert_same(got, tuple(map(numpy.array, want)), rtol=1e-6)


def with_vjp(backward):
    root = wg.custom_vjp(lambda x: wg.sqrt(x))
    root.defvjp(lambda x: (wg.sqrt(x), wg.sqrt(x)), lambda y, g: (backward(y, g),))
    return root


def with_jvp(rule):
    root = wg.custom_jvp(lambda x: wg.sqrt(x))
    root.defjvps(lambda t, y, x: rule(y, t))
    return root


def identity_with_vjp(backward):
    same = wg.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, g: (backward(g),))
    return lambda x: same(wg.sqrt(x))


def in_place(y, g):
    g[1:] /= 2 * y[1:]
    g[:1] /= 2 * y[:1]
    return g


# Each is the square root, by way of a transform.
WRAPPED = {
    "vmap": wg.vmap(wg.sqrt),
    "checkpoint": wg.checkpoint(wg.sqrt),
    "cond": lambda x: wg.cond(x.sum() >= 0, wg.sqrt, wg.sin, x),
    "mapped cond": wg.vmap(lambda x: wg.cond(x >= 0, wg.sqrt, lambda x: wg.log(-x), x)),
    "scan of rows": lambda x: wg.scan(lambda c, x: (c, wg.sqrt(x)), floats(0), x)[1],
    "scan of a carry": lambda x: wg.fori_loop(0, 2, lambda _, y: -y, wg.sqrt(x)),
    "scan of a constant": lambda x: (
        lambda y: wg.fori_loop(0, 2, lambda _, c: c + y / 2, wg.zeros_like(y))
    )(wg.sqrt(x)),
    "custom_vjp": with_vjp(lambda y, g: g / (2 * y)),
    "custom_vjp in place": with_vjp(in_place),
    "custom_vjp that negates": identity_with_vjp(lambda g: -(0.5 * -g - g / 2)),
    "custom_vjp of a vjp": with_vjp(lambda y, g: wg.vjp(wg.sqrt, y * y)[1](g)[0]),
    "custom_jvp": with_jvp(lambda y, t: 0.5 / y * t),
    "custom_jvp of a jvp": with_jvp(lambda y, t: wg.jvp(wg.sqrt, (y * y,), (t,))[1]),
}


@both_modes
@pytest.mark.parametrize("name", WRAPPED)
def test_zeros_keep_their_kind_through_transforms(gradient, name):
    root, x = WRAPPED[name], floats(ROOTS)
    assert_gradient(gradient(lambda x: root(x)[1:].sum(), x), SLOPES)
    assert_true_or_nan(gradient(lambda x: wg.cos(root(x)).sum(), x)[0], -0.5)


def test_zeros_keep_their_kind_under_jit_and_vmap():
    def f(x):
        return wg.where(x > 0, wg.sqrt(x), 0)[:2].sum() + wg.cos(wg.sqrt(x[2]))

    got = wg.jit(wg.vmap(wg.grad(f)))(floats([[0, 1, 0], [4, -1, 0]]))
    assert_gradient(got[:, :2], [[0, 0.5], [0.25, 0]])
    assert_true_or_nan(got[:, 2], -0.5)


def test_a_rule_may_lend_its_cotangent_or_clip_it():
    def on_host(g):
        host = numpy.asarray(g)
        host *= -1
        return -g

    root, x = identity_with_vjp(on_host), floats(ROOTS)
    assert_gradient(wg.grad(lambda x: root(x)[1:].sum())(x)[1:], SLOPES[1:])
    assert_gradient(wg.grad(lambda x: wg.where(x < 0, root(x), 0).sum())(x), [0, 0, 0])
    clipped = identity_with_vjp(lambda g: wg.clip(g, -1, 1))
    assert_gradient(wg.grad(lambda x: 5 * clipped(x)[1:].sum())(x), SLOPES)


def test_a_network_leaves_out_the_rows_that_its_loss_ignores():
    x, keep, w = padded_rows(20, 20, 20)
    labels = wg.array(numpy.where(keep, 3, -100))

    def loss(w, gain, x):
        hidden = functional.layer_norm(functional.relu(x @ w), 20, gain, gain)
        return functional.cross_entropy(functional.softmax(functional.gelu(hidden) @ w), labels)

    points = x, numpy.nan_to_num(x, nan=1)
    got, want = (wg.grad(loss, (0, 1, 2))(w / 8, wg.ones(20, "f4"), y) for y in points)
    assert numpy.isfinite(numpy.array(want[0])).all() and want[0].any()
    assert_same(got, tuple(map(numpy.array, want)), rtol=1e-6)


def test_masking_costs_no_dispatch_of_its_own():
    x, w = (wg.array(sample((20, 20), "f4", seed)) for seed in range(2))
    with counted() as counts:
        gradient = wg.grad(lambda w: functional.relu(functional.relu(x @ w[0]) @ w[1]).sum())(
            [w, w]
        )
    assert counts["dispatches"] == 8 and gradient[0].any()


@pytest.mark.parametrize("kind", [wg.nn.LSTM, wg.nn.GRU])
def test_a_recurrent_layer_leaves_out_the_steps_after_the_last_that_is_read(kind):
    x, keep = abs(sample((4, 2, 3), "f4")) + 1, numpy.arange(4)[:, None] < [4, 2]
    x[~keep] = NAN

    def loss(layer, x):
        return wg.where(keep[..., None], layer(wg.sqrt(x))[0], 0).sum()

    layer, points = kind(3, 3), (x, numpy.nan_to_num(x, nan=1))
    got, want = (wg.tree.leaves(wg.grad(loss, (0, 1))(layer, y)) for y in points)
    for found, other in zip(got, want, strict=True):
        assert other.any()
        assert_gradient(found, numpy.array(other))
