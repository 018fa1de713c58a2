"""Every layer under the transforms, in each precision, on nothing, and on bad input."""

import copy

import numpy
import pytest
from support import assert_same, check_derivatives, counted, layer_names, sample

import wgarray as wg
from wgarray import nn, tree

pytestmark = pytest.mark.native_only

F = nn.functional
GRU_WEIGHTS = sample((6, 4), "f8"), sample((6, 2), "f8")
NAMES = {**vars(nn), "F": F, "wg": wg, "z": lambda *shape: wg.zeros(shape, "f4")}

# A layer, the shape of its input, and the arguments of a call. The first axis is the batch.
LAYERS = [
    ("Linear(5, 3)", (2, 5), "x"),
    ("Embedding(2, 3, padding_idx=0)", (2, 5), "(x > 0).astype('i4'),"),
    ("Conv1d(3, 2, 2, padding='same', padding_mode='reflect')", (2, 3, 5), "x"),
    ("Conv2d(3, 2, 2)", (2, 3, 4, 5), "x"),
    ("ConvTranspose1d(3, 2, 2, 2)", (2, 3, 5), "x, [11]"),
    ("ConvTranspose2d(3, 2, 2)", (2, 3, 4, 5), "x"),
    *((f"{kind}Pool1d(2)", (2, 3, 5), "x") for kind in ("Max", "Avg", "AdaptiveAvg")),
    *((f"{kind}Pool2d(2)", (2, 3, 4, 5), "x") for kind in ("Max", "Avg", "AdaptiveAvg")),
    ("BatchNorm1d(5, momentum=None)", (4, 5), "x"),
    ("BatchNorm2d(3).eval()", (2, 3, 4, 5), "x"),
    *((source, (2, 5), "x") for source in ("LayerNorm(5)", "RMSNorm(5)", "GroupNorm(1, 5)")),
    *((f"{name}()", (2, 5), "x") for name in ("ReLU", "LeakyReLU", "GELU", "SiLU", "Sigmoid")),
    *((f"{name}()", (2, 5), "x") for name in ("Tanh", "Softmax", "LogSoftmax", "Identity")),
    ("Sequential(Dropout().eval(), Flatten())", (2, 3, 5), "x"),
    ("Upsample(7, mode='linear')", (2, 3, 5), "x"),
    (
        "MultiheadAttention(4, 2, add_bias_kv=True, batch_first=True)",
        (2, 3, 4),
        "x, x, x, x[..., 0] > 0",
    ),
    (
        "TransformerEncoder(TransformerEncoderLayer(4, 2, 5, 0, batch_first=True), 1)",
        (2, 3, 4),
        "x",
    ),
    ("LSTM(4, 3, batch_first=True)", (2, 3, 4), "x"),
    ("GRU(4, 3, batch_first=True, bidirectional=True)", (2, 3, 4), "x"),
    ("LSTMCell(5, 3)", (2, 5), "x"),
    ("GRUCell(5, 3)", (2, 5), "x"),
    ("CrossEntropyLoss(z(5) + 2, ignore_index=0)", (4, 5), "x, (x[:, 0] > -1).astype('i4')"),
    ("NLLLoss(reduction='none')", (4, 5), "x, (x[:, 0] > 0).astype('i4')"),
    *(
        (f"{name}Loss()", (2, 5), "x, x * x")
        for name in ("MSE", "L1", "Huber", "SmoothL1", "BCEWithLogits", "KLDiv")
    ),
    ("lambda x: F.topk(F.pad(x, (1, -1)), 2).values", (2, 5), "x"),
]
each_layer = pytest.mark.parametrize("source, shape, call", LAYERS, ids=[x[0] for x in LAYERS])


def trainer(source, call, dtype="float32"):
    """Make a layer, and return a function that gives its outputs and its gradients."""
    nn.manual_seed(0)
    holder = nn.Module()
    holder.layer = eval(source, NAMES)

    def energy(model, x):
        outputs = tree.leaves(eval(f"layer({call})", {"layer": model.layer, "x": x}))
        return sum((y * y * y).sum() for y in outputs), outputs

    def run(x):
        gradients, outputs = wg.grad(energy, (0, 1), has_aux=True)(holder, x)
        return [*outputs, *tree.leaves(gradients)]

    holder.to(dtype)
    return run


def assert_near(got, want):
    for a, b in zip(got, want, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        numpy.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


def test_every_layer_is_in_the_table():
    tested = " ".join(source for source, _, _ in LAYERS)
    assert [x for x in layer_names() if f"{x}(" not in tested] == ["ModuleDict", "ModuleList"]


@pytest.mark.thorough
@each_layer
def test_jit_and_vmap_agree_with_plain_calls(source, shape, call):
    run, xs = trainer(source, call), wg.array(sample((3, *shape)))
    plain, compiled, mapped = [run(x.copy()) for x in xs], wg.jit(run), wg.vmap(run)(xs)
    for n, want in enumerate(plain):
        assert_near(compiled(xs[n].copy()), want)
        assert_near([y[n] for y in mapped], want)


@each_layer
def test_empty_batch(source, shape, call):
    run = trainer(source, call)
    full, empty = (run(wg.ones((n, *shape[1:]), "f4")) for n in (shape[0], 0))
    assert [(x.ndim, x.dtype) for x in empty] == [(x.ndim, x.dtype) for x in full]
    assert not any(x.any() for x in empty if x.ndim)


@each_layer
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float16", marks=pytest.mark.slow)])
def test_no_float64_and_no_read_back(source, shape, call, dtype, stream, monkeypatch):
    run, x, layouts = trainer(source, call, dtype), wg.array(sample(shape, dtype)), []
    monkeypatch.setattr(stream, "owes_emulation_warning", True)
    monkeypatch.setattr(stream, "warn_if_emulated", layouts.extend)
    with counted() as counts:
        results = run(x)
    assert layouts and all(layout.dtype != "float64" for layout in layouts)
    assert {y.dtype.name for y in results} == {dtype}
    assert counts["downloads"] <= 1  # the test's own wait fetches the word for bad indices


@pytest.mark.parametrize(
    "error, source",
    [
        (ValueError, "Linear(-1, 2)"),
        (TypeError, "Linear(2.0, 2)"),
        (TypeError, "Linear(2, 2, dtype='int32')"),
        (IndexError, "Embedding(3, 2, padding_idx=3)"),
        (ValueError, "Embedding(3, 2, max_norm=1)"),
        (ValueError, "Embedding(3, 2, sparse=True)"),
        (ValueError, "Embedding(3, 2, _weight=z(2, 3))"),
        (TypeError, "Embedding(3, 2)(z(2))"),
        (IndexError, "Embedding(3, 2)([0, -1])"),
        (IndexError, "Embedding(0, 2)(wg.arange(2))"),
        (IndexError, "F.one_hot([0, 3], 3)"),
        (IndexError, "F.one_hot([-2, -1])"),
        (ValueError, "F.one_hot(wg.arange(0))"),
        (ValueError, "Conv2d(3, 4, 3, groups=2)"),
        (ValueError, "Conv2d(3, 4, 3, stride=2, padding='same')"),
        (ValueError, "Conv2d(3, 4, 3, padding_mode='edge')"),
        (ValueError, "Conv2d(3, 4, 3, padding=1, padding_mode='reflect')(z(5, 5))"),
        (ValueError, "ConvTranspose1d(3, 4, 3, padding_mode='reflect')"),
        (ValueError, "ConvTranspose1d(3, 4, 3, 2)(z(3, 5), [13])"),
        (ValueError, "BatchNorm1d(3, affine=False, track_running_stats=False)(z(2, 4))"),
        (ValueError, "BatchNorm2d(3)(z(2, 3, 4))"),
        (ValueError, "GroupNorm(2, 5)"),
        (ValueError, "Dropout(1.5)"),
        (TypeError, "Dropout()(wg.arange(3))"),
        (TypeError, "Tanh(True)"),
        (ValueError, "Softmax()(z(2, 2, 2))"),
        (ValueError, "Flatten(2, 1)(z(2, 2, 2))"),
        (ValueError, "Upsample(2, 2)(z(2, 2, 2))"),
        (ValueError, "Upsample(2, mode='bilinear')(z(2, 2, 2))"),
        (ValueError, "Upsample(2, align_corners=True)(z(2, 2, 2))"),
        (ValueError, "Upsample(scale_factor=0.1)(z(2, 2, 2))"),
        (ValueError, "F.interpolate(z(2, 2, 2, 2), 1, mode='bilinear', antialias=True)"),
        (ValueError, "F.pad(z(3), (1, 1, 1, 1))"),
        (ValueError, "F.pad(z(3), (-2, -2))"),
        (ValueError, "F.pad(z(3), (3, 0), 'reflect')"),
        (ValueError, "F.pad(z(3), (4, 0), 'circular')"),
        (ValueError, "F.pad(z(3), (1, 0), 'replicate', 1)"),
        (ValueError, "F.topk(z(3), 4)"),
        (ValueError, "MultiheadAttention(5, 2)"),
        (ValueError, "MultiheadAttention(4, 2)(z(3, 2, 4), z(3, 1, 4), z(3, 1, 4))"),
        (ValueError, "MultiheadAttention(4, 2, kdim=3)(z(3, 4), z(3, 4), z(3, 4))"),
        (ValueError, "MultiheadAttention(4, 2)(*[z(3, 2, 4)] * 3, key_padding_mask=z(3, 2))"),
        (TypeError, "MultiheadAttention(4, 2)(*[z(3, 4)] * 3, attn_mask=wg.eye(3, dtype=int))"),
        (ValueError, "TransformerEncoderLayer(4, 2, activation='silu')"),
        (ValueError, "GRU(2, 3, proj_size=1)"),
        (ValueError, "LSTM(2, 3, proj_size=3)"),
        (ValueError, "LSTM(2, 3)(z(4, 1, 5))"),
        (TypeError, "LSTM(2, 3)(z(4, 1, 2), z(2, 1, 1, 3))"),
        (ValueError, "GRU(2, 3)(z(4, 2, 2), z(1, 1, 3))"),
        (ValueError, "GRUCell(2, 3)(z(4, 2), z(3))"),
        (ValueError, "F.gru(z(4, 2), None, [z(9, 2), z(9, 3)])"),
        (TypeError, "Sequential(len)"),
        (TypeError, "ModuleList([None])"),
        (IndexError, "Sequential(Tanh())[1]"),
        (IndexError, "ModuleList().insert(1, Tanh())"),
        (KeyError, "ModuleDict({'a.b': Tanh()})"),
        (KeyError, "ModuleDict({'train': Tanh()})"),
        (KeyError, "ModuleDict()['training']"),
    ],
)
def test_bad_input(error, source):
    with pytest.raises(error):
        eval(source, NAMES)


@pytest.mark.parametrize("bad", [3, -1, 2**32])
def test_embedding_reports_a_bad_index_from_the_device(bad):
    found = wg.jit(nn.Embedding(3, 2))(wg.array([0, bad]))
    with pytest.raises(IndexError, match="3 embeddings"):
        found.tolist()


def test_pretrained_embedding_is_a_frozen_copy():
    matrix = wg.ones((3, 2), "f4")
    layer = nn.Embedding.from_pretrained(matrix, padding_idx=0)
    matrix[...] = 0
    assert layer([0]).tolist() == [[1, 1]]
    assert not wg.grad(lambda m: m([1]).sum())(layer).weight.any()


@pytest.mark.parametrize(
    "function",
    [
        lambda np, x: F.embedding([2, 0, 2], x) ** 2,
        lambda np, x: F.interpolate(x[None], 7, mode="linear") ** 2,
        pytest.param(
            lambda np, x: wg.grad(lambda x: F.gru(x, None, GRU_WEIGHTS, False)[0].sum())(x),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_forward_mode_of_functions_with_their_own_gradient(function):
    check_derivatives(
        lambda np, x: np.asarray(function(np, x)), sample((3, 4), "f8"), sample((3, 4), "f8", 1)
    )


def test_topk_takes_equal_values_in_order():
    assert F.topk([1, 3, 1, 3, 2], 4).indices.tolist() == [1, 3, 4, 0]
    assert F.topk([1, 3, 1, 3, 2], 2, largest=False).indices.tolist() == [0, 2]


def test_an_infinite_pixel_reaches_only_its_neighbours():
    x = numpy.array([[[0, numpy.inf, 2]]], "f4")
    found = F.interpolate(x, 5, mode="linear", align_corners=True)
    assert found.tolist() == [[[0, numpy.inf, numpy.inf, numpy.inf, 2]]]


def test_series_behave_as_lists():
    a, b, c = nn.Linear(2, 2), nn.Tanh(), nn.ReLU()
    series = nn.Sequential(a, b, a).append(c)
    assert list(series) == [a, b, a, c] and series[-1] is c and len(list(series.parameters())) == 2
    assert list(series[1:].append(b)) == [b, a, c, b]
    series[0] = c
    assert series.pop(1) is b and list(series.state_dict()) == ["1.weight", "1.bias"]
    members = nn.ModuleList(series[::-1]) + [b]
    members += [a]
    del members[:2]
    assert list(members.insert(-1, c)) == [c, b, c, a] and b in members
    with pytest.raises(TypeError):
        members.insert(0, "layer")
    assert len(copy.deepcopy(members)) == 4


def test_module_dict_behaves_as_a_dict():
    a, b = nn.Linear(2, 2, bias=False), nn.Tanh()
    members = nn.ModuleDict([("b", b), ("a", b)])
    members.update(nn.ModuleDict({"a": a, "c": b}))
    del members["b"]
    assert list(members.items()) == [("a", a), ("c", b)] and members.a is a and "c" in members
    assert list(members.state_dict()) == ["a.weight"]
    members.clear()
    assert not members


def test_jit_sees_a_container_change():
    members = nn.ModuleList([nn.Identity()])
    total = wg.jit(lambda x: sum(layer(x) for layer in members))
    assert total(wg.ones((), "f4")) == 1
    members.append(nn.ReLU())
    assert total(wg.ones((), "f4")) == 2


def test_batch_norm_counts_only_the_batches_that_it_accepts():
    layer = nn.BatchNorm1d(2, momentum=None)
    step = wg.jit(wg.grad(lambda x: layer(x).sum()))
    for level in (1, 2, 6):
        step(wg.full((3, 2), level, "f4"))
    with pytest.raises(ValueError, match="more than one value"):
        layer(wg.ones((1, 2), "f4"))
    assert layer.num_batches_tracked == 3
    assert_same(layer.running_mean, numpy.array([3, 3], "f4"), rtol=1e-6)


@pytest.mark.parametrize("need_weights", [True, False])
def test_attention_to_nothing_gives_zeros_and_finite_gradients(need_weights):
    layer, x = nn.MultiheadAttention(4, 2, batch_first=True), wg.array(sample((2, 3, 4)))
    padding = numpy.array([[0, 0, -numpy.inf], [-numpy.inf] * 3], "f4")
    for mask in (padding, padding < 0):
        y, pullback = wg.vjp(lambda m, x, mask=mask: m(x, x, x, mask, need_weights)[0], layer, x)
        assert y[0].all() and not y[1].any()
        assert all(wg.isfinite(g).all() for g in tree.leaves(pullback(wg.ones_like(y))))


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("add_zero_attn", [True, False])
def test_is_causal_needs_no_mask(need_weights, add_zero_attn):
    layer, x = nn.MultiheadAttention(4, 2, add_zero_attn=add_zero_attn), sample((3, 4))
    want, _ = layer(x, x, x, attn_mask=~numpy.tri(3, dtype=bool))
    assert_same(
        layer(x, x, x, None, need_weights, is_causal=True)[0], numpy.asarray(want), scaled_atol=1e-6
    )


@pytest.mark.slow
def test_encoder_layer_stores_no_matrix_of_scores():
    layer, x = nn.TransformerEncoderLayer(8, 2, 8), wg.ones((1500, 1, 8), "f4")
    padding = wg.zeros((1, 1500), bool)
    with counted() as counts:
        gradients = wg.grad(lambda m: (m(x, None, padding, True) ** 2).sum())(layer)
    assert gradients.linear1.weight.any() and counts["extra_bytes"] < 1500**2


@pytest.mark.parametrize("transform", [lambda f: f, wg.jit])
def test_a_longer_sequence_adds_equal_steps_and_no_compiles(transform):
    layer = nn.LSTM(4, 3)
    step, counts = transform(wg.grad(lambda m, x: m(x)[0][-1].sum())), {}
    for length in (100, 110, 120):
        x = wg.ones((length, 2, 4), "f4")
        with counted() as counts[length]:
            gradients = step(layer, x)
    assert gradients.weight_hh_l0.any() and counts[120]["compiles"] == 0
    few, more, most = (count["dispatches"] for count in counts.values())
    assert most - more == more - few <= 10 * 17  # 16 a step, or 17 with 8 bindings


def test_a_sequence_of_no_steps_keeps_the_state():
    output, h = nn.GRU(2, 3)(wg.ones((0, 4, 2), "f4"), wg.ones((1, 4, 3), "f4"))
    assert output.shape == (0, 4, 3) and (h == 1).all()
