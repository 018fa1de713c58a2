"""The cases for functions that are made of others, or that have a derivative rule of their own."""

import functools
import itertools
import math

import mpmath as mp
import numpy
from derivative_rows import (
    INF,
    angle,
    binary,
    decay,
    extremes,
    few_pairs,
    line,
    logaddexp,
    moderate,
    only,
    power,
    signed,
    steps,
    unary,
)
from derivative_sweep import PIECES, SHARED, Case

import wgarray as wg
from wgarray import special
from wgarray.nn import functional as F

exp, log = numpy.vectorize(mp.exp), numpy.vectorize(mp.log)
MODERATE_PAIRS = only(few_pairs, moderate)
WEIGHTS = numpy.array([0.5, 2, -1])


def given(*points):
    """Return fixed points of one argument, each a vector or a matrix."""
    return lambda dtype: [(turned(x, dtype),) for x in points]


def turned(x, dtype):
    """Return an array as it is, or for a complex dtype with a phase on each row."""
    x = numpy.array(x, float)
    phases = numpy.resize([1, 1j, 1 - 1j, -2 + 1j], len(x))
    return (x.T * phases).T if dtype.kind == "c" else x


def both(function, points, kinds="f", **options):
    """Return the case of a function that works on mpmath's numbers as it is."""
    return Case(wg.vmap(function), function, points, kinds, **options)


def has_zero(order, x, *rest):
    """Return whether a second derivative goes through the kink of `abs`."""
    return order == 2 and (numpy.asarray(x) == 0).any()


# Functions of single elements


def sinc_points(dtype):
    near_zero = [(x,) for x in signed(3e-6, 1e-2, 0.1, 0.47, 0.48)] if dtype.kind == "f" else []
    return near_zero + only(line, lambda x: abs(x) < (1e4 if near_zero else 20))(dtype)


def near(*centres):
    return lambda dtype: [(x + d,) for x in centres for d in (0, 1e-3, -1e-3)]


def on_segments(x):
    return 1 if x < 0 else 1 + 2 * x if x < 1 else 4 - x if x < 3 else 1


def between_samples(x, xp, fp):
    i = int(x > xp[1])
    return fp[i] + (x - xp[i]) * (fp[i + 1] - fp[i]) / (xp[i + 1] - xp[i])


def in_emath(name, reference, *points):
    """Return the case of a function of `emath`, at real points of which some make it complex."""
    return unary(getattr(wg.emath, name), reference, points=lambda _: [(x,) for x in points])


ELEMENTWISE = {
    "sinc": unary(wg.sinc, lambda x: mp.sinc(mp.pi * x), "fc", sinc_points),
    "i0": unary(
        wg.i0,
        lambda x: mp.besseli(0, x),
        points=lambda d: only(line, lambda x: abs(x) < 50)(d) + near(8, -18)(d),
    ),
    "angle": unary(wg.angle, lambda z: angle(z.imag, z.real), "c"),
    "float_power": binary(wg.float_power, power, points=MODERATE_PAIRS),
    **{
        f"x ** {y}": unary(lambda x, y=y: x**y, lambda x, y=y: x**y)
        for y in (0, 1, 2, 3, 4, 5, -1, -2)
    },
    "x ** 2.5": unary(lambda x: x**2.5, lambda x: x**2.5),
    "2 ** x": unary(lambda x: 2**x, lambda x: power(mp.mpf(2), x)),
    "abs squared": unary(lambda x: abs(x) ** 2, lambda x: abs(x) ** 2, "fc", may_fail=has_zero),
    "softplus": unary(lambda x: wg.logaddexp(0, x), lambda x: logaddexp(0, x)),
    "elu": steps(lambda x: wg.where(x > 0, x, wg.expm1(x)), lambda x: x if x > 0 else decay(x) - 1),
    "clip": steps(lambda x: wg.clip(x, -1, 2), lambda x: min(max(x, -1), 2)),
    "nan_to_num": unary(wg.nan_to_num, lambda x: x, points=only(line, math.isfinite)),
    "interp": steps(lambda x: wg.interp(x, [0, 1, 3], [1, 3, 1]), on_segments, near(0, 1, 3)),
    "interp by samples": Case(
        wg.vmap(wg.interp),
        between_samples,
        lambda _: [(x, [0, 1e-3, 2], f) for x in (1e-9, 1.5) for f in ([1, 1, 1], [0, 3, -2])],
    ),
    "emath.sqrt": in_emath("sqrt", mp.sqrt, -4, -1e-9, 0, 1e-9, 4),
    "emath.log": in_emath("log", mp.log, -4, -1e-9, 0, 1e-9, 1),
    "emath.log2": in_emath("log2", lambda x: mp.log(x, 2), -4, 0, 1),
    "emath.log10": in_emath("log10", mp.log10, -4, 0, 1),
    "emath.logn": unary(lambda x: wg.emath.logn(3, x), lambda x: mp.log(x, 3), points=near(-2, 1)),
    "emath.power": unary(lambda x: wg.emath.power(x, 0.75), lambda x: x**0.75, points=near(-2, 1)),
    # On a cut, NumPy takes the side above the axis.
    "emath.arcsin": in_emath("arcsin", lambda x: mp.asin(x + 1e-99j), -3, 1e-7, 0.5, 3),
    "emath.arccos": in_emath("arccos", lambda x: mp.acos(x + 1e-99j), -3, 1e-7, 0.5, 3),
    "emath.arctanh": in_emath("arctanh", mp.atanh, -3, -1, 0, 1e-7, 1, 3),
}

# Norms and statistics

VECTORS = given(
    [0, 0, 0],
    [3, 0, -4],
    [1, 1, 1],
    [1, -2, 0.5],
    [1, 1e-6, 0],
    [1e-9, 2e-9, -3e-9],
    [1e12, 1e12, 3e12],
)
PAIRS = given([0, 0], [3, 0], [1, 1], [1, -2], [1e-9, 2e-9], [1e12, -3e12])


def vectors(dtype):
    return (PAIRS if dtype.kind == "c" else VECTORS)(dtype)


def vector_norm(order, kinks=SHARED, points=vectors, may_fail=has_zero):
    def reference(x):
        if math.isinf(order):
            return (max if order > 0 else min)(abs(x))
        return sum(abs(x) ** mp.mpf(order)) ** (1 / mp.mpf(order))

    function = functools.partial(wg.linalg.norm, ord=order, axis=1)
    return Case(function, reference, points, "fc", kinks, may_fail)


def variance(x):
    return sum(abs(x - x.sum() / len(x)) ** 2) / len(x)


def correlation(x):
    centred = WEIGHTS - WEIGHTS.mean()
    return sum(x * centred) / mp.sqrt(3 * variance(x) * sum(centred**2))


def slope_in_middle(x):
    """Return the slope at x[1] of the parabola that has the values WEIGHTS at x."""
    gaps = numpy.diff(x)
    return sum(numpy.diff(WEIGHTS) / gaps * gaps[::-1]) / sum(gaps)


def far_apart(dtype):
    tiny, huge = extremes(dtype)
    return vectors(dtype) + given([tiny, 2 * tiny, -tiny], [huge, 2 * huge, -huge])(dtype) * (
        dtype.kind == "f"
    )


NO_ZEROS = only(vectors, numpy.all)
SCORES = given(
    [0, 0, 0],
    [1, 2, 0.5],
    [30, 0, 1],
    [-25, 0, -30],
    [0, 0, -40],
    [1e3, 1e3 + 1, 990],
    [0, -INF, 1],
    [-2, 3, 0],
)

REDUCTIONS = {
    "norm 2": vector_norm(2, may_fail=lambda *_: False),
    "norm 1": vector_norm(1),
    "norm 3": vector_norm(3, points=far_apart),
    "norm 1.5": vector_norm(1.5),
    "norm 0.5": vector_norm(0.5, points=NO_ZEROS),
    "norm -2": vector_norm(-2, points=NO_ZEROS),
    "norm inf": vector_norm(INF, PIECES),
    "norm -inf": vector_norm(-INF, PIECES),
    "norm 0": Case(lambda x: wg.linalg.norm(x, 0, 1), lambda x: 3, NO_ZEROS),
    "norm squared": Case(
        lambda x: wg.linalg.norm(x, axis=1) ** 2,
        lambda x: sum(x * x),
        vectors,
        may_fail=lambda order, x: order == 2 and not x.any(),
    ),
    "var": Case(lambda x: x.var(1), variance, vectors, "fc"),
    "std": Case(lambda x: x.std(1), lambda x: mp.sqrt(variance(x)), vectors, "fc", SHARED),
    "nanstd": Case(lambda x: wg.nanstd(x, 1), lambda x: mp.sqrt(variance(x)), vectors, "f", SHARED),
    "corrcoef": Case(
        wg.vmap(lambda x: wg.corrcoef(x, WEIGHTS.astype(x.dtype))[0, 1]),
        correlation,
        given(WEIGHTS, -3 * WEIGHTS, [1, 1, 1], [0, 1, 5]),
    ),
    "average": Case(
        lambda x: wg.average(x, 1, abs(x) + 1),
        lambda x: sum(x * (abs(x) + 1)) / sum(abs(x) + 1),
        given([1, -2, 0.5]),
    ),
    "gradient": Case(
        wg.vmap(lambda x: wg.gradient(WEIGHTS.astype(x.dtype), x)[1]),
        slope_in_middle,
        given([0, 1, 2], [0, 1e-3, 5]),
    ),
    "prod": both(lambda x: x.prod(), vectors, "fc"),
    "cumprod": both(lambda x: x.cumprod(), vectors),
    "max": Case(lambda x: x.max(1), max, vectors, kinks=PIECES),
    "hypot.reduce": Case(lambda x: wg.hypot.reduce(x, 1), mp.norm, far_apart, kinks=SHARED),
    "logaddexp.reduce": Case(
        lambda x: wg.logaddexp.reduce(x, 1), lambda x: mp.log(sum(exp(x))), SCORES
    ),
    "logaddexp2.reduce": Case(
        lambda x: wg.logaddexp2.reduce(x, 1), lambda x: mp.log(sum(2**x), 2), SCORES
    ),
    "polyval": Case(
        wg.vmap(wg.polyval),
        lambda p, x: (p[0] * x + p[1]) * x + p[2],
        lambda _: list(itertools.product([[0, 0, 0], [1, -2, 1]], [0, 1e-9, 1, -1e6])),
    ),
    "vander": unary(
        lambda x: wg.vander(x, 4), lambda x: numpy.array([x**3, x**2, x, 1]), points=near(0, 1)
    ),
    "polyfit": Case(
        lambda x: wg.stack([wg.polyfit(row, WEIGHTS.astype(x.dtype), 1)[0] for row in x]),
        lambda x: sum(x * (WEIGHTS - WEIGHTS.mean())) / (3 * variance(x)),
        given([-1, 0, 1]),
        ulps=32,
    ),
    "geomspace": Case(
        lambda x: wg.geomspace(x[:, 0], x[:, 1], 3)[1],
        lambda x: mp.sign(x[0]) * mp.sqrt(x.prod()),
        given([1, 1], [-2, -1e3]),
    ),
    "poly": Case(wg.vmap(wg.poly), lambda x: numpy.array([1, -x.sum(), x.prod()]), PAIRS),
}

# Matrices


def det(a):
    if len(a) == 1:
        return a[0, 0]
    return sum((-1) ** j * a[0, j] * det(numpy.delete(a[1:], j, 1)) for j in range(len(a)))


def inv(a):
    return numpy.array([[a[1, 1], -a[0, 1]], [-a[1, 0], a[0, 0]]]) / det(a)


def gram(a):
    return numpy.vectorize(mp.conj)(a.T) @ a


def singular_values(a):
    """Return those of a matrix with two columns."""
    squares, product = sum(abs(a.ravel()) ** 2), mp.sqrt(abs(det(gram(a))))
    total, gap = mp.sqrt(squares + 2 * product), mp.sqrt(abs(squares - 2 * product))
    return numpy.array([total + gap, total - gap]) / 2


def matrix_norm(order, reference, points, kinks=PIECES, **options):
    function = functools.partial(wg.linalg.matrix_norm, ord=order)
    return Case(function, reference, points, kinks=kinks, **options)


def cholesky(a):
    first = mp.sqrt(a[0, 0])
    return numpy.array([[first, 0], [a[1, 0] / first, mp.sqrt(a[1, 1] - a[1, 0] ** 2 / a[0, 0])]])


def eigenvalues(a):
    gap = mp.hypot(a[0, 0] - a[1, 1], 2 * a[1, 0])
    return (a.trace() + numpy.array([-gap, gap])) / 2


GENERAL = [[1, 2], [-3, 0.5]], [[0, 1e-4], [3e-4, 1e-4]]
EQUAL_VALUES = [[1, 0], [0, 1]], [[0, 2], [-2, 0]]
SINGULAR = [[2, 6], [1, 3]], [[0, 0], [0, 0]], [[0, 1], [0, 0]]
REGULAR, SQUARES = given(*GENERAL, *EQUAL_VALUES), given(*GENERAL, *EQUAL_VALUES, *SINGULAR)
TALL = given([[1, 0], [0, 1], [0, 0]], [[1, 2], [3, 4], [0, -1]])
CUBES = given(numpy.arange(1, 10).reshape(3, 3), numpy.ones((3, 3)), numpy.eye(3))


def polar_factor(a):
    """Return U @ Vh of a matrix with a positive determinant, which has no free signs."""
    cosine, sine = a.trace(), a[1, 0] - a[0, 1]
    return numpy.array([[cosine, -sine], [sine, cosine]]) / mp.hypot(cosine, sine)


def from_svd(a):
    u, _, vh = wg.linalg.svd(a)
    return u @ vh


def first_weight(a):
    """Return the square of the first element of the first eigenvector."""
    low, high = eigenvalues(a)
    return (high - a[0, 0]) / (high - low)


def first_column_of_q(a):
    return a[:, 0] ** 2 / sum(a[:, 0] ** 2)


def is_tied(order, a):
    """Return whether a second derivative goes through vectors that equal values leave free."""
    return order == 2 and numpy.ptp(numpy.linalg.svdvals(a)) == 0


MATRICES = {
    "det 2": Case(wg.linalg.det, det, SQUARES, "fc"),
    "det 3": Case(wg.linalg.det, det, CUBES),
    "slogdet": Case(
        lambda a: wg.linalg.slogdet(a)[1], lambda a: mp.log(abs(det(a))), SQUARES, "fc"
    ),
    "slogdet sign": Case(
        lambda a: wg.linalg.slogdet(a)[0],
        lambda a: det(a) / abs(det(a)),
        given(*GENERAL, SINGULAR[1]),
        "c",
    ),
    "inv": Case(wg.linalg.inv, inv, REGULAR, "fc"),
    "solve": Case(
        lambda a: wg.linalg.solve(a, a[:, :, :1] + 1), lambda a: inv(a) @ (a[:, :1] + 1), REGULAR
    ),
    "pinv": Case(
        wg.linalg.pinv,
        lambda a: inv(gram(a)) @ a.T,
        TALL,
        ulps=32,
    ),
    "matrix_power": Case(lambda a: wg.linalg.matrix_power(a, 3), lambda a: a @ a @ a, SQUARES),
    "matrix_power -2": Case(lambda a: wg.linalg.matrix_power(a, -2), lambda a: inv(a @ a), REGULAR),
    "cholesky": Case(wg.linalg.cholesky, cholesky, given(numpy.eye(2), [[4, 1], [1, 1e4]])),
    "eigh": Case(lambda a: wg.linalg.eigh(a)[1][:, 0, 0] ** 2, first_weight, given(*GENERAL)),
    "svd": Case(
        from_svd,
        polar_factor,
        given(GENERAL[0], *EQUAL_VALUES),
        may_fail=lambda _, a: is_tied(2, a),
    ),
    "qr": Case(lambda a: wg.linalg.qr(a)[0][:, :, 0] ** 2, first_column_of_q, REGULAR),
    "lstsq": Case(
        wg.vmap(lambda a: wg.linalg.lstsq(a, WEIGHTS.astype(a.dtype))[0]),
        lambda a: inv(gram(a)) @ a.T @ WEIGHTS,
        TALL,
        ulps=32,
    ),
    "eigvalsh": Case(wg.linalg.eigvalsh, eigenvalues, SQUARES, kinks=PIECES),
    "matrix_norm fro": matrix_norm("fro", lambda a: mp.norm(a.ravel()), SQUARES, SHARED),
    "matrix_norm nuc": matrix_norm(
        "nuc", lambda a: singular_values(a).sum(), SQUARES, may_fail=is_tied
    ),
    "matrix_norm 2": matrix_norm(2, lambda a: singular_values(a)[0], SQUARES),
    "matrix_norm -2": matrix_norm(-2, lambda a: singular_values(a)[1], SQUARES),
    "matrix_norm 1": matrix_norm(1, lambda a: max(abs(a).sum(0)), SQUARES, may_fail=has_zero),
    "matrix_norm -inf": matrix_norm(-INF, lambda a: min(abs(a).sum(1)), SQUARES, may_fail=has_zero),
    "cond": Case(
        lambda a: wg.linalg.cond(a, "fro"), lambda a: sum(a.ravel() ** 2) / abs(det(a)), SQUARES
    ),
}

# `special` and `nn`


def log_softmax(x):
    return x - mp.log(sum(exp(x)))


def softmax(x):
    return exp(x) / sum(exp(x))


def labels(x):
    return wg.zeros(len(x), "int32")


def cross_entropy(reference, **options):
    return Case(
        lambda x: F.cross_entropy(x, labels(x), reduction="none", **options),
        lambda x: -reference(log_softmax(x)),
        SCORES if not options else only(SCORES, lambda x: numpy.isfinite(x).all()),
    )


def loss(function, reference, points=MODERATE_PAIRS, kinks=PIECES, **options):
    return Case(
        functools.partial(function, reduction="none"), reference, points, "f", kinks, **options
    )


def huber(x, y):
    return (x - y) ** 2 / 2 if abs(x - y) < 1 else abs(x - y) - 0.5


def normalised(x, centred=True):
    x = x - x.sum() / len(x) if centred else x
    return x / mp.sqrt(sum(x * x) / len(x) + 1e-5)


def in_batch(x):
    return F.batch_norm(x.T, None, None, training=True).T


def lstm(x):
    i, f, _, o = 1 / (1 + exp(-x))
    return o * mp.tanh(f + i * mp.tanh(x[2]))


def lstm_cell(x):
    state = wg.zeros_like(x[:, :1]), wg.ones_like(x[:, :1])
    return F.lstm_cell(x, state, wg.eye(4, dtype=x.dtype), wg.zeros((4, 1), x.dtype))[0]


def gru(x):
    z = 1 / (1 + mp.exp(-x[1]))
    return (1 - z) * mp.tanh(x[2]) + z * 2


def gru_cell(x):
    state = wg.full_like(x[:, :1], 2)
    return F.gru_cell(x, state, wg.eye(3, dtype=x.dtype), wg.zeros((3, 1), x.dtype))


def attention(x):
    """Attend with one query of 1 to keys that are the scores."""
    values = wg.broadcast_to(WEIGHTS.astype(x.dtype)[:, None], (*x.shape, 1))
    return F.scaled_dot_product_attention(wg.ones_like(x[:, :1, None]), x[:, :, None], values)


def weighted_scores(dtype):
    pairs = [([0, 0], [1, 1]), ([30, 0], [2, 1]), ([1, 2], [0, 3]), ([1, 0], [3, -1])]
    return [*pairs, ([2e3, 1], [0, 1]), ([0, 1], [1, -1]), ([0, 0], [0, 0])]


LOGITS = [0, 1e-7, -1, 20, -20, 80, -1e4, INF]
SPREADS = given(
    [0, 0, 0], [5, 5, 5], [1, -2, 0.5], [1e-9, 0, -1e-9], [1e-3, 0, 2e-3], [1e8, 0, -3e8]
)

# The key starts with the name of the function.
SPECIAL = {
    "softmax": Case(lambda x: special.softmax(x, 1), softmax, SCORES),
    "log_softmax": Case(lambda x: special.log_softmax(x, 1), log_softmax, SCORES),
    "logsumexp": Case(lambda x: special.logsumexp(x, 1), lambda x: mp.log(sum(exp(x))), SCORES),
    "logsumexp with weights": Case(
        lambda a, b: special.logsumexp(a, 1, b),
        lambda a, b: mp.log(sum(b * exp(a))),
        weighted_scores,
        may_fail=lambda order, a, b: order == 2 and a[0] > 1e3,  # the slope by b[0] overflows
    ),
}
NN = {
    "leaky_relu": steps(F.leaky_relu, lambda x: x if x > 0 else x * 0.01, line),
    "softmax": Case(F.softmax, softmax, SCORES),
    "log_softmax": Case(F.log_softmax, log_softmax, SCORES),
    "cross_entropy": cross_entropy(lambda y: y[0]),
    "cross_entropy with weights": cross_entropy(lambda y: 2 * y[0], weight=[2.0, 1, 3]),
    "cross_entropy with smoothing": cross_entropy(
        lambda y: y[0] / 4 + y.sum() / 4, label_smoothing=0.75
    ),
    "cross_entropy of probabilities": loss(
        F.cross_entropy,
        lambda x, p: -sum(p * log_softmax(x)),
        lambda _: list(itertools.product([[0, 0], [25, 0], [-3, 20]], [[1, 0], [0.25, 0.75]])),
    ),
    "nll_loss": Case(lambda x: F.nll_loss(x, labels(x), reduction="none"), lambda x: -x[0], SCORES),
    "mse_loss": loss(F.mse_loss, lambda x, y: (x - y) ** 2),
    "l1_loss": loss(F.l1_loss, lambda x, y: abs(x - y), kinks=SHARED),
    "huber_loss": loss(F.huber_loss, huber),
    "smooth_l1_loss": loss(F.smooth_l1_loss, huber),
    "binary_cross_entropy_with_logits": loss(
        F.binary_cross_entropy_with_logits,
        lambda x, y: y * logaddexp(0, -x) + (1 - y) * logaddexp(0, x),
        lambda _: list(itertools.product(LOGITS, [0, 0.3, 1])),
        None,
    ),
    "kl_div": loss(
        F.kl_div,
        lambda x, y: y and y * (mp.log(y) - x),
        lambda _: list(itertools.product([0, -1, -50], [0, 1e-20, 0.3, 1])),
        None,
        is_linear=True,
        may_fail=lambda order, x, y: order == 2 and y < 1e-19,  # 1 / y ** 2 overflows
    ),
    "kl_div of logarithms": loss(
        functools.partial(F.kl_div, log_target=True),
        lambda x, y: mp.exp(y) * (y - x),
        lambda _: list(itertools.product([0, -1, -50], [0, -1, -50, -1e4, -INF])),
        None,
    ),
    "layer_norm": Case(lambda x: F.layer_norm(x, 3), normalised, SPREADS),
    "layer_norm with weights": Case(
        lambda x: F.layer_norm(x, 3, WEIGHTS.astype(x.dtype)),
        lambda x: normalised(x) * WEIGHTS,
        SPREADS,
    ),
    "rms_norm": Case(lambda x: F.rms_norm(x, 3, eps=1e-5), lambda x: normalised(x, False), SPREADS),
    "group_norm": Case(lambda x: F.group_norm(x, 1), normalised, SPREADS),
    "batch_norm": Case(in_batch, normalised, SPREADS),
    "lstm_cell": Case(lstm_cell, lstm, given([0, 0, 0, 0], [20, -20, 12, 20], [1, 2, -1, 0.5])),
    "gru_cell": Case(gru_cell, gru, given([0, 0, 0], [20, -25, 12], [1, 2, -1], [0, 20, 1])),
    # Its kernels never hold a whole row of probabilities, and so cannot balance their slopes.
    "scaled_dot_product_attention": Case(
        attention, lambda x: sum(softmax(x) * WEIGHTS), SCORES, unit=1
    ),
}

COMPOSITES = {
    **ELEMENTWISE,
    **REDUCTIONS,
    **MATRICES,
    **{f"special.{name}": case for name, case in SPECIAL.items()},
    **{f"nn.{name}": case for name, case in NN.items()},
}
