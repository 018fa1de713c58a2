"""Layers against PyTorch's."""

import collections
import inspect

import numpy
import pytest
import torch
from support import layer_names, sample
from twins import check_layer, twins
from versus_torch import assert_close, check_functional

import wgarray as wg
from wgarray import nn

LAYERS = [
    ("Linear(33, 7)", (2, 5, 33)),
    ("Linear(5, 1, bias=False)", (5,)),
    ("Conv1d(4, 6, 3, stride=2, padding=2, dilation=2, groups=2)", (3, 4, 11)),
    ("Conv1d(2, 3, 4, padding='same', padding_mode='circular', bias=False)", (2, 7)),
    ("Conv2d(3, 5, (3, 2), stride=(2, 1), padding=(1, 0))", (2, 3, 7, 6)),
    ("Conv2d(3, 5, (4, 3), padding='same', padding_mode='reflect')", (2, 3, 7, 6)),
    ("Conv2d(3, 5, 3, padding=(2, 1), padding_mode='replicate')", (3, 7, 6)),
    ("Conv2d(3, 5, 3, padding='valid')", (2, 3, 7, 6)),
    ("ConvTranspose1d(4, 6, 3, 2, 1, 1, groups=2)", (3, 4, 5)),
    ("ConvTranspose2d(3, 2, (3, 2), (2, 3), (1, 0), (0, 2), dilation=2)", (2, 3, 4, 5)),
    ("MaxPool1d(3, 2, 1, ceil_mode=True)", (2, 3, 10)),
    ("MaxPool2d((3, 2), dilation=(1, 2))", (2, 3, 7, 9)),
    ("AvgPool1d(3, 2, 1, True, False)", (3, 10)),
    ("AvgPool2d(3, 2, 1, divisor_override=5)", (2, 3, 7, 9)),
    ("AdaptiveAvgPool1d(4)", (2, 3, 10)),
    ("AdaptiveAvgPool2d((None, 4))", (2, 3, 7, 9)),
    ("LayerNorm((5, 7), eps=0.01)", (3, 5, 7)),
    ("LayerNorm(7, bias=False)", (7,)),
    ("LayerNorm(7, elementwise_affine=False)", (3, 7)),
    ("RMSNorm(7, eps=0.01)", (3, 5, 7)),
    ("GroupNorm(2, 6)", (3, 6, 5)),
    ("GroupNorm(2, 6, bias=False)", (3, 6, 5)),
    ("BatchNorm1d(3)", (5, 3)),
    ("BatchNorm2d(3, affine=False)", (2, 3, 5, 4)),
    ("Dropout(0.0)", (3, 5)),
    ("Dropout(1.0)", (3, 5)),
    ("Identity(3, any=1)", (3, 5)),
    ("Flatten()", (3, 5, 2)),
    ("Flatten(0, -2)", (3, 5, 2)),
    *((f"{name}()", (3, 5)) for name in ("ReLU", "GELU", "SiLU", "Sigmoid", "Tanh")),
    ("LeakyReLU(0.2)", (3, 5)),
    ("GELU('tanh')", (3, 5)),
    ("Softmax(1)", (3, 5, 2)),
    ("LogSoftmax(-1)", (3, 5, 2)),
    ("Upsample(scale_factor=2.0)", (2, 3, 3, 5)),
    ("Upsample((7, 4), mode='bilinear', align_corners=True)", (2, 3, 3, 5)),
]


def built(source, dtype="float32"):
    return twins(lambda library: eval(source, vars(library)), dtype)


@pytest.mark.parametrize("source, shape", LAYERS, ids=[source for source, _ in LAYERS])
def test_layer(source, shape):
    check_layer(*built(source), sample(shape))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("source, shape", LAYERS, ids=[source for source, _ in LAYERS])
def test_layer_in_other_precisions(source, shape, dtype):
    check_layer(*built(source, dtype), sample(shape, dtype))


@pytest.mark.parametrize("name", layer_names())
def test_arguments_have_pytorch_s_names_order_and_defaults(name):
    def arguments(function):
        parameters = inspect.signature(function).parameters
        found = [(x.name, getattr(x.default, "__name__", x.default)) for x in parameters.values()]
        return [pair for pair in found if pair[0] not in ("size_average", "reduce")]

    ours, theirs = getattr(nn, name), getattr(torch.nn, name)
    if name in ("LSTM", "GRU"):
        assert arguments(ours) == arguments(torch.nn.RNNBase)[1:]
    elif name not in ("Sigmoid", "Tanh"):  # PyTorch's take *args, and refuse any
        assert arguments(ours) == arguments(theirs)
    if not name.startswith("Module"):
        assert arguments(ours.forward) == arguments(theirs.forward)


@pytest.mark.parametrize(
    "source",
    [
        "Sequential(Linear(3, 4, False), ReLU(True), Sequential(Dropout(0.1), Flatten()), Tanh())",
        "ModuleDict(dict(a=Embedding(5, 3, -1), b=ModuleList([GELU(), LeakyReLU(), Softmax(1)])))",
        "Conv2d(2, 4, 3, padding=1, dilation=2, groups=2, bias=False)",
        "ConvTranspose1d(2, 4, 3, 2, output_padding=1)",
        "Sequential(MaxPool2d(2), AvgPool2d(2), AdaptiveAvgPool2d(1), Upsample(scale_factor=2.0))",
        "Sequential(BatchNorm2d(3), LayerNorm(3), GroupNorm(1, 3), RMSNorm(3))",
        "ModuleList([LSTM(2, 3, 2, True, True, 0.1, True, 1), GRUCell(2, 3, False)])",
    ],
)
def test_repr(source):
    assert repr(eval(source, vars(nn))) == repr(eval(source, vars(torch.nn)))


@pytest.mark.parametrize(
    "source",
    [
        "Linear(300, 200)",
        "Embedding(300, 200)",
        "Conv2d(60, 200, 3, groups=2)",
        "ConvTranspose1d(60, 200, 5, groups=2)",
        "LSTM(40, 90, proj_size=30)",
        "GRUCell(40, 90)",
        "BatchNorm1d(5)",
        "MultiheadAttention(200, 4, add_bias_kv=True)",
        "MultiheadAttention(200, 4, kdim=50)",
    ],
)
def test_first_weights_have_pytorch_s_distributions(source):
    nn.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = (eval(source, vars(library)).state_dict() for library in (nn, torch.nn))
    for name, want in theirs.items():
        assert_alike(ours[name], want)


def assert_alike(got, want):
    """Assert that two samples are alike, by a Kolmogorov-Smirnov test at the 0.1% level."""
    got, want = (numpy.sort(x, None) for x in (numpy.asarray(got), want.numpy()))
    assert got.dtype == want.dtype
    gaps = got.searchsorted(want, "right") - want.searchsorted(want, "right")
    assert abs(gaps).max() <= 1.95 * (2 * got.size) ** 0.5
    assert got.min() != got.max() or (got == want).all()


@pytest.mark.parametrize(
    "name, options",
    [
        ("uniform_", {"a": -2, "b": 3}),
        ("normal_", {"mean": 1, "std": 3}),
        ("trunc_normal_", {"mean": 0.5, "std": 2}),
        ("trunc_normal_", {"a": 3, "b": 4}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 0.5}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("orthogonal_", {"gain": 3}),
    ],
)
@pytest.mark.filterwarnings("ignore:mean is more than 2 std")
def test_initializer(name, options):
    nn.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = wg.empty((30, 100, 7), "f4"), torch.empty(30, 100, 7)
    assert getattr(nn.init, name)(ours, **options) is ours
    assert_alike(ours, getattr(torch.nn.init, name)(theirs, **options))


def test_gains():
    for given in [
        ["leaky_relu", 0.3],
        *zip(["leaky_relu", "relu", "tanh", "selu", "conv2d", "sigmoid"]),
    ]:
        assert nn.init.calculate_gain(*given) == torch.nn.init.calculate_gain(*given)


def test_containers_have_pytorch_s_keys():
    def build(library):
        twice = library.Linear(3, 3)
        series = library.Sequential(twice, library.Tanh(), twice)
        series.insert(1, library.LayerNorm(3)).append(library.Linear(3, 2))
        named = collections.OrderedDict(a=library.Linear(3, 4), b=library.Linear(4, 3), c=series)
        return library.Sequential(named)

    check_layer(*twins(build), sample((4, 3)))
    twins(lambda library: build(library)[1:])
    twins(lambda library: library.ModuleList(build(library))[1:])
    twins(lambda library: library.ModuleDict({"layers": library.ModuleList(build(library).c)}))


@pytest.mark.parametrize("size", [(10, 11), (2, 2, 9, 13)])
def test_output_size_of_a_transposed_convolution(size):
    check_layer(
        *built("ConvTranspose2d(3, 2, 3, (2, 3), (0, 2))"), sample((2, 3, 4, 5)), output_size=size
    )


def test_max_pool_indices():
    ours, theirs = built("MaxPool2d(3, 2, return_indices=True)")
    x = sample((2, 7, 9))
    assert_close(ours(x)[1], theirs(torch.from_numpy(x))[1])


@pytest.mark.parametrize(
    "source, shape",
    [
        ("BatchNorm1d(3, momentum=None)", (4, 3, 5)),
        ("BatchNorm2d(3, eps=0.1, momentum=0.3)", (2, 3, 5, 4)),
        ("BatchNorm1d(3, track_running_stats=False)", (4, 3, 5)),
    ],
)
def test_batch_norm_over_several_steps_and_then_in_evaluation(source, shape):
    ours, theirs = built(source)
    for step, training in enumerate([True, True, True, False]):
        check_layer(ours.train(training), theirs.train(training), sample(shape, seed=step) + step)


@pytest.mark.parametrize(
    "source, shape, dtype",
    [
        ("Embedding(11, 5)", (3, 200), "float32"),
        ("Embedding(11, 5, padding_idx=-2)", (2, 3, 7), "float16"),
        ("Embedding(11, 5, scale_grad_by_freq=True)", (40,), "float64"),
        ("Embedding(11, 1)", (), "float32"),
        ("Embedding(11, 5)", (0, 2), "float32"),
    ],
)
def test_embedding(source, shape, dtype):
    check_layer(*built(source, dtype), numpy.random.default_rng(0).integers(0, 11, shape))


def test_one_hot():
    labels = numpy.array([[0, 4, 2], [1, 1, 0]])
    for count in (-1, 7):
        want = torch.nn.functional.one_hot(torch.from_numpy(labels), count)
        assert_close(nn.functional.one_hot(labels, count), want)


@pytest.mark.parametrize(
    "shape, options",
    [
        ((2, 3, 7), {"size": 19}),
        ((2, 1, 7, 9), {"scale_factor": (1.7, 0.6), "mode": "nearest-exact"}),
        ((2, 3, 7), {"scale_factor": 2.3, "mode": "linear"}),
        ((2, 3, 7), {"scale_factor": 2.3, "mode": "linear", "recompute_scale_factor": True}),
        ((2, 3, 1), {"size": 4, "mode": "linear", "align_corners": True}),
        ((2, 3, 7, 9), {"size": (3, 20), "mode": "bilinear"}),
        ((2, 3, 7, 9), {"size": (1, 20), "mode": "bicubic", "align_corners": True}),
        ((2, 3, 7, 9), {"scale_factor": (1.1, 2), "mode": "bicubic"}),
        ((2, 3, 7, 9), {"size": (3, 11), "mode": "area"}),
        ((1, 2, 3, 4, 5), {"size": 4, "mode": "trilinear"}),
    ],
)
def test_interpolate(shape, options):
    check_functional("interpolate", sample(shape), **options)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_pixels_are_pytorch_s_even_in_ties(mode):
    for old in range(1, 50, 3):
        x = numpy.arange(old, dtype="f4")[None, None, None]
        for options in [*({"size": (1, n)} for n in (14, 41, 46, 82)), {"scale_factor": (1, 3.1)}]:
            want = torch.nn.functional.interpolate(torch.from_numpy(x), mode=mode, **options)
            assert_close(nn.functional.interpolate(x, mode=mode, **options), want)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("widths", [(1, 4, 0, 2), (-2, 3, 1, -1)])
def test_pad(widths, mode):
    check_functional("pad", sample((2, 3, 5)), pad=widths, mode=mode)


def test_pad_with_a_value():
    check_functional("pad", sample((2, 3, 5)), pad=(0, 1, -1, 0, 2, 2), value=1.5)


@pytest.mark.parametrize("k, dim, largest", [(3, -1, True), (2, 0, False), (0, 1, True)])
def test_topk(k, dim, largest):
    x = sample((4, 3, 37))
    x[1, 2, 3] = numpy.nan
    got = nn.functional.topk(x, k, dim, largest)
    want = torch.topk(torch.from_numpy(x), k, dim, largest)
    assert_close(got.values, want.values)
    assert_close(got.indices, want.indices)
