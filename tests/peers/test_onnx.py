"""Exported models, run by onnxruntime on other inputs than were traced, beside wgarray itself."""

import collections
import importlib
import pathlib
import sys

import numpy
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from support import sample

import wgarray as wg
from wgarray import nn, tree
from wgarray._onnx import protos, scalars
from wgarray._primitives import select
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import transcendental
from wgarray.nn import export_onnx
from wgarray.nn import functional as F

# Of the largest value. Each allows for sums of a few thousand terms.
TOLERANCES = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}
INF, NAN = numpy.inf, numpy.nan


def run(path, *arrays):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [x.name for x in session.get_inputs()]
    return session.run(None, dict(zip(names, map(numpy.asarray, arrays), strict=True)))


def assert_close(got, want, label=""):
    assert (got.shape, got.dtype) == (want.shape, want.dtype), label
    if want.dtype.kind != "f":
        numpy.testing.assert_array_equal(got, want, label)
        return
    scale = float(abs(want[numpy.isfinite(want)]).max(initial=0))
    atol = TOLERANCES[want.dtype.name] * scale
    numpy.testing.assert_allclose(got, want, rtol=0, atol=atol, err_msg=label)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def check(path):
    """Trace on zeros and compare on `args`. Return how often each operator is used."""

    def check(model, *args, compare=assert_close):
        export_onnx(model, tree.map(numpy.zeros_like, args), path)
        results = model(*tree.map(wg.array, args))
        wanted = tree.leaves(results)
        labels = list(results) if isinstance(results, dict) else range(len(wanted))
        for got, want, label in zip(run(path, *tree.leaves(args)), wanted, labels, strict=True):
            compare(got, numpy.asarray(want), str(label))
        return collections.Counter(node.op_type for node in onnx.load(path).graph.node)

    return check


def irregular(model):
    """Put a model in evaluation mode, with no weight or statistic left at a neutral value."""
    state = {name: numpy.asarray(x) for name, x in model.state_dict().items()}
    for seed, x in enumerate(state.values()):
        if x.dtype.kind == "f" and x.ndim == 1:
            x += 0.2 * abs(sample(x.shape, x.dtype, seed))
    model.load_state_dict(state)
    return model.eval()


def integers(shape, high, low=0):
    return numpy.random.default_rng(1).integers(low, high, shape)


def weights_of(path):
    return {x.name: onnx.numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer}


@pytest.fixture(autouse=True)
def seeded():
    nn.manual_seed(0)


# Layers


def mlp():
    activations = nn.ReLU(), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.LeakyReLU(), nn.Tanh()
    hidden = [layer for f in activations for layer in (nn.Linear(9, 9), f)]
    return nn.Sequential(*hidden, nn.Sigmoid(), nn.Dropout(), nn.Softmax(0), nn.LogSoftmax(-1))


def cnn():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.AvgPool2d(2, 1), nn.AdaptiveAvgPool2d((3, 2)), nn.Flatten(), nn.Linear(24, 5)),
    )


def encoder_layer(**options):
    return nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)


IMAGES, SIGNALS, TOKENS = (2, 4, 9, 8), (2, 4, 11), (2, 6, 8)
LAYERS = {
    "mlp": (mlp, (5, 9)),
    "cnn": (cnn, (2, 3, 12, 11)),
    "one row": (lambda: nn.Linear(9, 20), (1, 9)),
    "vector": (lambda: nn.Linear(9, 20), (9,)),
    "conv1d": (lambda: nn.Conv1d(4, 6, 3, 2, 2, groups=2), SIGNALS),
    "unbatched conv": (lambda: nn.Conv2d(4, 3, (2, 3), stride=3), IMAGES[1:]),
    "grouped conv": (lambda: nn.Conv2d(4, 6, 3, (2, 1), (1, 3), (1, 2), groups=2), IMAGES),
    "same conv": (lambda: nn.Conv2d(4, 4, (2, 4), padding="same", groups=4), IMAGES),
    "reflecting conv": (lambda: nn.Conv2d(4, 2, 3, padding=2, padding_mode="reflect"), IMAGES),
    "transposed conv1d": (lambda: nn.ConvTranspose1d(4, 2, 2, 3, 0, 2), SIGNALS),
    "transposed conv": (lambda: nn.ConvTranspose2d(4, 6, 3, 2, (1, 0), 1, 2, dilation=2), IMAGES),
    "wide output padding": (lambda: nn.ConvTranspose2d(4, 2, 2, 1, 0, (2, 0), dilation=3), IMAGES),
    "max pool1d": (lambda: nn.MaxPool1d(3, 2, 1, return_indices=True), SIGNALS),
    "max pool": (lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True, return_indices=True), IMAGES),
    "dilated max pool": (lambda: nn.MaxPool2d(2, 4, 1, (3, 2), ceil_mode=True), IMAGES),
    "avg pool1d": (lambda: nn.AvgPool1d(3, 3, 1, ceil_mode=True), SIGNALS),
    "avg pool": (lambda: nn.AvgPool2d(3, 2, 1, True, count_include_pad=False), IMAGES),
    "adaptive pool1d": (lambda: nn.AdaptiveAvgPool1d(4), SIGNALS),
    "global pool": (lambda: nn.AdaptiveAvgPool2d(1), IMAGES),
    "batch norm1d": (lambda: nn.BatchNorm1d(4), SIGNALS),
    "layer norm": (lambda: nn.LayerNorm((9, 8)), IMAGES),
    "group norm": (lambda: nn.GroupNorm(2, 4), IMAGES),
    "rms norm": (lambda: nn.RMSNorm(8), TOKENS),
    "encoder layer": (encoder_layer, TOKENS),
    "encoder": (lambda: nn.TransformerEncoder(encoder_layer(norm_first=True), 2), TOKENS),
    "lstm": (lambda: nn.LSTM(8, 5, 2, bidirectional=True, proj_size=3), TOKENS),
    "gru": (lambda: nn.GRU(8, 5, batch_first=True), TOKENS),
    "lstm cell": (lambda: nn.LSTMCell(8, 5), (3, 8)),
    "gru cell": (lambda: nn.GRUCell(8, 5), (3, 8)),
    "nearest": (lambda: nn.Upsample(scale_factor=2), IMAGES),
    "bilinear": (lambda: nn.Upsample((5, 13), mode="bilinear"), IMAGES),
    "bicubic": (lambda: nn.Upsample((11, 6), mode="bicubic", align_corners=True), IMAGES),
    "area": (lambda: nn.Upsample(4, mode="area"), SIGNALS),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(check, name):
    build, shape = LAYERS[name]
    check(irregular(build()), sample(shape))


@pytest.mark.parametrize("name", ["cnn", "encoder layer", "gru"])
def test_float16_weights_stay_float16(check, path, name):
    build, shape = LAYERS[name]
    model = irregular(build()).half()
    check(model, sample(shape, "float16"))
    assert {weights_of(path)[key].dtype.name for key, _ in model.named_parameters()} == {"float16"}


@pytest.mark.parametrize("name", ["max pool", "avg pool", "layer norm"])
def test_float64(check, name):
    build, shape = LAYERS[name]
    check(irregular(build()).double(), sample(shape, "float64"))


def test_pools_become_operators_and_keep_nan_and_infinity(check):
    x = sample(IMAGES)
    x[0, 0, :4], x[0, 1, ::3, ::3], x[1, 0, 2, 2:4] = -INF, NAN, INF
    counts = check(lambda x: (F.max_pool2d(F.pad(x, (1, 1)), 2), F.avg_pool2d(x, 3)), x)
    assert counts["MaxPool"] and counts["AveragePool"] and not counts["Gather"]
    check(lambda x: F.max_pool2d(x, 3, 1, 1, return_indices=True), x)


def test_relu_keeps_nan_where_the_runtime_fuses_it(check):
    x = sample((1, 16, 6, 6))
    x[0, 0, 1, 1] = NAN
    check(nn.Sequential(nn.Conv2d(16, 16, 3, bias=False), nn.ReLU()), x)


def test_a_thin_product_is_a_matmul(check):
    counts = check(nn.Linear(9, 20), sample((1, 9)))
    assert counts["MatMul"] == 1 and not counts["ReduceSum"]
    x, y = sample((2, 1, 3, 4, 5, 6)), sample((7, 3, 4, 1, 6), seed=1)
    counts = check(lambda x, y: ((x * y).sum((2, 5)), (y * x).sum(3), (x * y).sum(4)), x, y)
    assert counts["MatMul"] == 2


def test_recurrent_state_as_an_input_and_one_node_for_all_steps(check):
    state = sample((1, 2, 5), seed=1), sample((1, 2, 5), seed=2)
    assert check(nn.LSTM(8, 5), sample((30, 2, 8)), state)["Scan"] == 1


def test_embedding_is_a_gather_of_rows(check, path):
    counts = check(nn.Embedding(500, 64), integers((40, 50), 500))
    assert path.stat().st_size < 500 * 64 * 4 + 2000 and not counts["Add"]


@pytest.mark.parametrize("bad", [-1, 7, 2**32])
def test_a_bad_embedding_index_raises_in_the_runtime(path, bad):
    export_onnx(nn.Embedding(7, 3), numpy.zeros(2, "int64"), path)
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        run(path, [0, bad])


def test_a_check_that_no_result_reads_still_runs(check, path):
    check(lambda x, n: x**n, integers(5, 9), integers(5, 4))
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        run(path, integers(5, 9), [1, 2, -1, 0, 0])


@pytest.mark.parametrize("features", [32, 21])
def test_int8_weights_stay_int8(check, path, features):
    model = nn.quantize_model(nn.Sequential(nn.Linear(features, 6)), block_size=8)
    check(model, sample((3, features)))
    stored = weights_of(path)["0.values"]
    numpy.testing.assert_array_equal(stored, numpy.asarray(model[0].values), strict=True)


def test_multihead_attention(check):
    layer, hidden = irregular(nn.MultiheadAttention(8, 2)), numpy.arange(6) > [[3], [4]]
    x, memory = sample((5, 2, 8)), sample((6, 2, 8), seed=1)
    check(lambda x, y, mask: layer(x, y, y, key_padding_mask=mask), x, memory, hidden)


@pytest.mark.parametrize("wrap", [lambda f: f, wg.checkpoint], ids=["plain", "checkpoint"])
def test_attention(check, path, wrap):
    def attend(query, key, value, mask):
        return (
            F.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True),
            F.scaled_dot_product_attention(query[:, :2], key, value, None, 0, True, 0.3),
            F.scaled_dot_product_attention(query[:, 2:], key, value, wg.where(mask, 0.5, -INF)),
        )

    mask = sample((6, 7), "bool")
    mask[2] = False
    args = sample((1, 4, 6, 8)), sample((1, 2, 7, 8), seed=1), sample((1, 2, 7, 3), seed=2), mask
    check(wrap(attend), *args)
    assert not run(path, *args)[0][:, :, 2].any()


def test_losses(check):
    def losses(x, labels):
        target = F.one_hot(abs(labels) % 5, 5).astype("float32")
        return (
            nn.losses.cross_entropy(x, labels, label_smoothing=0.1),
            nn.losses.binary_cross_entropy_with_logits(x, target),
            nn.losses.huber_loss(x, target),
        )

    check(losses, sample((4, 5)), numpy.array([1, -100, 4, 0]))


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[2] / "examples")
    return importlib.import_module


def test_gpt2(check, path, example):
    model = irregular(example("gpt2").GPT2(50, 16, 16, 2, 2))
    check(model, integers((2, 9), 50))
    assert set(weights_of(path)) & set(model.state_dict()) == set(dict(model.named_parameters()))


def test_gpt2_with_its_cache_passed_in_and_returned(check, example):
    model = irregular(example("gpt2").GPT2(50, 16, 16, 2, 1))

    def step(tokens, start, cache):
        return model(tokens, start, [cache]), cache

    check(step, integers((1, 2), 50), numpy.array(3, "int32"), sample((2, 1, 2, 8, 8)))


def test_resnet(check, path, example):
    model = irregular(example("resnet").ResNet18(10))
    counts = check(model, sample((1, 3, 33, 33)))
    assert counts["Conv"] == 20 and counts["MaxPool"] and not counts["Gather"]
    nbytes = sum(x.nbytes for x in model.state_dict().values())
    assert 0.999 * nbytes < path.stat().st_size < 1.002 * nbytes


# NumPy code


def test_in_place_writes(check):
    def function(x, y):
        z = wg.zeros((6, 7), "float32")
        z[1:5, 2:] = x
        z[::2, ::3] += y[:3]
        z[1:] += z[:-1]
        z.T[::-1][1:3, 4:0:-1] = x.T[:2]
        z[z > 1] = -1
        wg.fill_diagonal(z, y[0])
        x *= 2
        x[0] = y
        return z, x, wg.roll(z, 2, 1), wg.pad(x, 2, "wrap"), wg.tril(z), wg.tile(y, (2, 2))

    check(function, sample((4, 5)), sample(5, seed=1))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("join", [wg.concatenate, wg.stack])
def test_joining_is_one_concat(check, join, axis):
    counts = check(lambda x, y: join([x, y, x], axis), sample((2, 3, 4)), sample((2, 3, 4), seed=1))
    assert counts["Concat"] == 1 and set(counts) <= {"Concat", "Reshape", "Identity"}


def test_integer_indexing(check):
    def function(x, i, j):
        written, counts = x.copy(), wg.zeros(4, "int32")
        written[i, :, j] = x[0, :, :6].T
        wg.add.at(counts, i, j.astype("int32"))
        return {
            "rows": x[i],
            "middle": x[::-1, i.reshape(2, 3), 1::2],
            "backwards": x[:, :, ::-1][..., j],
            "pairs": x[i, :, j],
            "outer": x[i[:, None], 2, j],
            "host": x[:, [4, 0, -1]],
            "host backwards": x[::-1][[3, 1]],
            "host pairs": x[::-1][[0, 3], [2, 0]],
            "one": x[i[0]],
            "along": wg.take_along_axis(x, x.argmax(1, keepdims=True), 1),
            "repeated": wg.broadcast_to(x[0, 0], (4, 6))[i],
            "written": written,
            "counts": counts,
        }

    i, j = numpy.array([3, -4, 1, 3, -1, 0]), numpy.array([5, 0, -2, 5, 1, -6], "int8")
    check(function, sample((4, 5, 6)), i, j)


def test_counts_of_many_indices(check):
    def function(i):
        counts = wg.ones(5, "int32")
        wg.add.at(counts, i, i.astype("int32"))
        return counts, wg.bincount(i, minlength=5), wg.triu(wg.pad(i[:6].reshape(2, 3), 1), 1)

    check(function, integers(5000, 5))


def random_view(rng, x, reshapes):
    """Return a random view of a device array or a host one."""
    for _ in range(4):
        kind = rng.integers(3 if reshapes else 2)
        if kind == 0:
            x = x.transpose(rng.permutation(x.ndim).tolist())
        elif kind == 1:
            key = []
            for size in x.shape:
                start, stop = sorted(rng.choice(size + 1, 2, replace=False).tolist())
                step = int(rng.choice([1, 1, 1, 2, 3, -1, -2]))
                key.append(slice(None) if rng.random() < 0.4 else slice(start, stop, abs(step)))
                x = x[(slice(None),) * (len(key) - 1) + (slice(None, None, numpy.sign(step)),)]
            x = x[tuple(key)]
        else:
            rows = int(rng.choice([n for n in range(1, x.size + 1) if x.size % n == 0]))
            x = x.reshape(rows, -1)
    return x


@pytest.mark.parametrize("reshapes", [False, True])
def test_random_views(path, reshapes):
    def function(x):
        rng, found = numpy.random.Generator(numpy.random.PCG64(5)), []
        for _ in range(150):
            y = x.copy()
            view = random_view(rng, y, reshapes)
            found.append(view.copy())
            if numpy.may_share_memory(view, y):
                view[...] = -view
            found.append(y)
        return found

    x = sample((4, 6, 5))
    export_onnx(function, numpy.zeros_like(x), path)
    for got, want in zip(run(path, x), function(x), strict=True):
        numpy.testing.assert_array_equal(got, want, strict=True)
    assert reshapes or all(node.op_type != "Gather" for node in onnx.load(path).graph.node)


def test_unusual_views(check):
    def function(x, n):
        return {
            "windows": wg.lib.stride_tricks.sliding_window_view(x, (2, 3)),
            "diagonal": x.diagonal(1),
            "sliced then reshaped": x.reshape(-1)[3:31].reshape(4, 7)[:, 1:3].T,
            "broadcast": wg.broadcast_to(x[:, None, 2], (3, 5, 4)),
            "element": x[2, 3],
            "empty": x[:0].reshape(7, 0),
            "empty sum": x[:0].sum(0),
            "unsigned": n.view("uint32") // 3,
            "same": x,
            "constant": wg.eye(3) * wg.arange(5, -1, -2) + wg.linspace(0, 1, 3),
        }

    check(function, sample((5, 7)), sample(4, "int32"))


def awkward(shape, dtype):
    """Return values with ties, and among floats NaN and infinities."""
    x = sample(shape, dtype)
    x[2, :, 3] = x[2, :, 1]
    if x.dtype.kind == "f":
        x[0, 0], x[0, 1, 1::2], x[1, 2, 0], x[1, 1, 4] = -INF, NAN, INF, NAN
    return x


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint32", "uint64", "bool"])
def test_reductions_scans_and_sorts(check, dtype):
    def function(x):
        found = {}
        for name in ("sum", "prod", "max", "min", "any", "all", "argmax", "argmin"):
            found[name] = getattr(x, name)(2)
        return found | {
            "several axes": x.max((0, 2)),
            "flat argmax": x.argmax(),
            "fmax": wg.fmax.reduce(x, 2),
            "parity": wg.logical_xor.reduce(x, 1),
            "cumsum": x.cumsum(1),
            "running max": wg.maximum.accumulate(x, 2),
            "sort": wg.sort(x, 1),
            "argsort": wg.argsort(x, descending=True),
            "topk": F.topk(x, 2).indices,
            "product": x[2] @ x[2].T @ x[2],
        }

    check(function, awkward((3, 6, 5), dtype))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_selections(check, dtype, monkeypatch):
    monkeypatch.setattr(select, "_costs_less", lambda *_: True)

    def function(x):
        return wg.argpartition(x, [1, 5], 1), wg.quantile(x, [0.2, 0.9], 2, method="lower")

    check(function, awkward((3, 6, 5), dtype))


def test_control_flow_and_transforms(check):
    def function(x):
        grown = wg.while_loop(lambda y: abs(y).sum() < 100, lambda y: 2 * y + x, x)
        return {
            "while": grown,
            "fori": wg.fori_loop(0, 3, lambda i, y: y * x + i.astype("float32"), x),
            "yes": wg.cond(grown.size > abs(x).min(), lambda: x + grown, lambda: -x),
            "no": wg.cond(abs(x).min() < 0, lambda: x + grown, lambda: -x),
            "vmap": wg.vmap(wg.jit(lambda row: row @ x.T))(x),
            "grad": wg.grad(lambda y: wg.tanh(y[1:]).std())(x),
        }

    check(function, sample((5, 6)))


def test_only_structural_zeros_mask_in_an_exported_gradient(check):
    losses = {
        "where": lambda y: wg.where(y > 0, wg.where(y < 9, -y, 0), 0).sum(),
        "slice": lambda y: y[1:].sum(),
        "element": lambda y: y[2],
        "broadcast": lambda y: (y[:, None] * wg.ones(5, "f4"))[1:].sum(),
        "maximum": lambda y: wg.maximum(y, 0.5).sum(),
        "computed": lambda y: wg.cos(y).sum(),
    }

    def function(x):
        return {name: wg.grad(lambda x, f=f: f(wg.sqrt(x)))(x) for name, f in losses.items()}

    check(function, numpy.array([0, 1, 4], "float32"))


# Elementwise operations


def edges(dtype):
    dtype = numpy.dtype(dtype)
    if dtype.kind == "f":
        sizes = [0, 1e-4, 0.1, 0.5, 0.7, 1, 1.5, 2, 2.5, 3, 8, 1000, INF]
        return numpy.array([*sizes, *(-x for x in sizes[1:]), NAN], dtype)
    if dtype.kind == "b":
        return numpy.array([False, True])
    low, high = numpy.iinfo(dtype).min, numpy.iinfo(dtype).max
    values = [low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, 31, 32, 62, 63, 64, high // 3, high]
    return numpy.array([x for x in values if x >= low], dtype)


def assert_each_close(got, want, label):
    """Assert agreement within a few ulp, or for results near 0 within the last place of 1."""
    if want.dtype.kind != "f":
        numpy.testing.assert_array_equal(got, want, label, strict=True)
        return
    eps = float(numpy.finfo(want.dtype).eps)
    rtol, atol = (eps, 2.0**-24) if want.dtype == "float16" else (8 * eps, eps)
    numpy.testing.assert_allclose(got, want, rtol, atol, err_msg=label, strict=True)


def arity(operation):
    ufunc = getattr(numpy, operation.name, None)
    return ufunc.nin if ufunc else len(operation.partials)


NO_FLOAT64 = {
    "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh",
    "arcsinh", "arccosh", "arctanh", "erf", "gelu_slope", "gelu",
}  # fmt: skip


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "float64", "int64", "int32", "int8", "uint32", "uint64", "bool"]
)
def test_every_elementwise_operation(check, dtype):
    x, dtype = edges(dtype), numpy.dtype(dtype)
    formulas = scalars._FLOAT if dtype.kind == "f" else scalars._INTEGER
    formulas = scalars._BITS | scalars._ORDER if dtype == "uint64" else formulas
    operations = [op for op in formulas | scalars._LOGICAL if op.supports(dtype)]
    operations = [op for op in operations if dtype != "float64" or op.name not in NO_FLOAT64]

    def function(x, y):
        found = {"where": wg.where(x < y, x, y)}
        for op in operations:
            arguments = [x, y][: arity(op)]
            if op is transcendental.power and dtype.kind == "i":
                arguments[1] = wg.maximum(y, 0)
            found[op.name] = wg._array.core.wrap(MathValue.apply(op, arguments))
        return found

    check(function, *numpy.meshgrid(x, x), compare=assert_each_close)


def test_small_arguments_and_whole_results_keep_their_accuracy(path):
    x = numpy.array([1e-20, -3e-9, 2e-5, 0.3], "float32")
    export_onnx(lambda x: (wg.expm1(x), wg.log1p(x)), x, path)
    numpy.testing.assert_allclose(run(path, x), [numpy.expm1(x), numpy.log1p(x)], rtol=5e-7)
    export_onnx(F.sigmoid, x, path)
    numpy.testing.assert_allclose(run(path, x - 30)[0], numpy.exp(x - 30), rtol=5e-7)
    powers = numpy.arange(-40.0, 40)
    export_onnx(wg.log2, powers, path)
    numpy.testing.assert_array_equal(run(path, 2**powers)[0], powers)


@pytest.mark.parametrize("source", ["float32", "float16", "float64", "int64", "uint32", "bool"])
def test_casts(check, source):
    x = edges(source)
    if source in ("float32", "float64"):
        x = numpy.append(x, numpy.array([3e9, -3e9, 1e19, 1e20, 70000.7], source))

    def function(x):
        found = {dtype.name: x.astype(dtype) for dtype in wg._dtypes.ALL if dtype.kind != "c"}
        return found | {f"through {t}": x.astype(t).astype(x.dtype) for t in ("float16", "int8")}

    check(function, x, compare=numpy.testing.assert_array_equal)


def test_float16_is_rounded_after_each_operation(check):
    x = sample(200, "float16")
    check(lambda x: (x + 100) - 100, x, compare=numpy.testing.assert_array_equal)


# The file, and errors


def test_names(path):
    model = nn.Sequential(nn.Linear(5, 5), nn.BatchNorm1d(5), nn.Linear(5, 5)).eval()
    model[2].weight = wg.array(sample((5, 5))).T
    x = sample((6, 5))
    export_onnx(model, wg.array(x), path, input_names=["x"], output_names=["constant_0"])
    graph, weights = onnx.load(path).graph, weights_of(path)
    assert [value.name for value in (*graph.input, *graph.output)] == ["x", "constant_0"]
    for name, value in model.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            numpy.testing.assert_array_equal(weights[name], numpy.asarray(value), strict=True)
    assert_close(run(path, x)[0], numpy.asarray(model(wg.array(x))))


def test_parameters_that_are_parts_of_one_array(check):
    model, both = nn.Linear(5, 6), wg.array(sample((6, 6)))
    model.weight, model.bias = both[:, :5], both[:, 5]
    check(model, sample((7, 5)))


def test_numbers_among_the_arguments_are_frozen(path):
    export_onnx(lambda x, n, y: {"a": x * n, "b": [y + 1]}, (sample(2), 3, numpy.int32(0)), path)
    graph = onnx.load(path).graph
    names = [value.name for value in (*graph.input, *graph.output)]
    assert names == ["input_0", "input_1", "output_0", "output_1"]
    assert [x.tolist() for x in run(path, numpy.ones(2, "float32"), numpy.int32(4))] == [[3, 3], 5]


@pytest.mark.parametrize(
    ("names", "error", "message"),
    [
        ({"input_names": ["a", "b"]}, ValueError, "2 names, but there are 1 inputs"),
        ({"output_names": [""]}, TypeError, "strings"),
        ({"output_names": ["input"]}, ValueError, "distinct"),
        ({"input_names": ["weight"]}, ValueError, "distinct"),
    ],
)
def test_bad_names(path, names, error, message):
    with pytest.raises(error, match=message):
        export_onnx(nn.Linear(2, 2), sample(2), path, **names)


UNSUPPORTED = {
    "fft": lambda x: abs(wg.fft.fft(x)),
    "gammaln": lambda x: wg.special.gammaln(x),
    "tan of float64": lambda x: wg.tan(x.astype("float64")),
    "solve": lambda x: wg.linalg.solve(x, x),
    "svd": lambda x: wg.linalg.svd(x)[1],
    "view of float32 as int32": lambda x: x.view("int32") + 1,
    "random draw": lambda x: x + wg.random.device_rng(0).random(3),
    "gammaln of": lambda x: wg.fori_loop(0, 2, lambda _, y: wg.special.gammaln(y), x),
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_an_unsupported_operation_is_named_with_its_line(path, name):
    path.write_bytes(b"old")
    line = UNSUPPORTED[name].__code__.co_firstlineno
    with pytest.raises(NotImplementedError, match=f'{name}.*test_onnx.py", line {line};'):
        export_onnx(UNSUPPORTED[name], sample((3, 3)), path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("build", "message"),
    [(nn.Dropout, "a random draw"), (lambda: nn.BatchNorm1d(3), "a write to '(running|num)_")],
)
def test_training_mode_is_refused_and_nothing_changes(path, build, message):
    model = build()
    before = nn.get_rng_state().tolist(), [x.tolist() for x in model.buffers()]
    with pytest.raises(NotImplementedError, match=rf"{message}.*test_onnx.py.*eval\(\)"):
        export_onnx(model, sample((4, 3)), path)
    assert before == (nn.get_rng_state().tolist(), [x.tolist() for x in model.buffers()])
    assert model.training and not path.exists()


def test_the_model_and_the_example_are_left_as_they_were(path):
    class Remembering(nn.Module):
        def forward(self, x):
            x += 1
            self.latest = x
            return x

    model, x = Remembering(), wg.zeros(3)
    export_onnx(model, x, path)
    assert not hasattr(model, "latest") and x.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, TypeError, "a value is read inside export_onnx"),
        (lambda x: (x, "text"), TypeError, "must return arrays, not str"),
        (lambda x: None, ValueError, "at least one array"),
        (lambda x: x.view("int32"), NotImplementedError, "view of float32 as int32"),
        (lambda x: x * 1j, NotImplementedError, "multiply with complex64"),
    ],
)
def test_bad_functions(path, function, error, message):
    with pytest.raises(error, match=message):
        export_onnx(function, sample(3), path)


def test_export_inside_a_transform(path):
    with pytest.raises(TypeError, match="inside jit"):
        wg.jit(lambda x: export_onnx(wg.exp, x, path))(wg.ones(2))


def test_a_model_that_is_too_large(path, monkeypatch):
    monkeypatch.setattr(protos, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="at most 2 GiB"):
        export_onnx(nn.Linear(20, 20), sample(20), path)
    assert not path.exists()


def test_without_the_onnx_package(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install wgarray\[onnx\]"):
        export_onnx(wg.exp, sample(2), path)


def test_an_export_that_fails_in_computing_leaves_the_old_file_whole(tmp_path):
    (path := tmp_path / "old.onnx").write_bytes(b"precious")
    weight = wg.arange(10, dtype="f4")[(wg.arange(3, dtype="f4") * 7).astype("i4")]
    with pytest.raises(IndexError):
        nn.export_onnx(lambda x: x + weight, (wg.ones(3, "f4"),), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"precious"
