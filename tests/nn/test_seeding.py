"""What draws from the layers' stream: dropout, initializers and minibatches."""

import numpy
import pytest
import safetensors.numpy
from support import assert_same, counted

import wgarray as wg
from wgarray import nn
from wgarray.nn import init
from wgarray.nn.functional import dropout

pytestmark = pytest.mark.native_only


@pytest.fixture(autouse=True)
def seeded():
    nn.manual_seed(0)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_dropout_scales_what_it_keeps_and_so_does_its_gradient(dtype):
    x = wg.full(40_000, 3, dtype)
    y, pullback = wg.vjp(lambda x: dropout(x, 0.25), x)
    assert y.dtype == dtype and wg.unique(y).tolist() == [0, 4]
    assert abs((y == 0).mean() - 0.25) < 0.01  # over four deviations
    assert (pullback(x)[0] == y).all()


def test_dropout_in_place_and_in_evaluation():
    x = wg.ones(100, "f4")
    assert (nn.Dropout().eval()(x) == 1).all()
    assert nn.Dropout(inplace=True)(x) is x and set(x.tolist()) == {0, 2}


def test_masks_differ_between_jit_calls_and_vmap_elements():
    x, compiled = wg.ones(100, "f4"), wg.jit(dropout)
    unmapped = wg.vmap(lambda _: dropout(x))(wg.zeros(2))
    masks = [compiled(x), compiled(x), *wg.vmap(dropout)(wg.stack([x, x])), *unmapped]
    assert len({tuple(mask.tolist()) for mask in masks}) == 6


def draws(compiled):
    order = next(iter(nn.batches(numpy.arange(50), batch_size=50)))
    return [x.tolist() for x in (compiled(wg.ones(100, "f4")), nn.Linear(3, 2).weight, order)]


def test_seeding_reaches_weights_shuffling_and_traced_functions():
    compiled = wg.jit(dropout)
    first, second = draws(compiled), draws(compiled)
    assert all(a != b for a, b in zip(first, second))
    nn.manual_seed(0)
    assert draws(compiled) == first


def test_a_saved_state_continues_bit_for_bit():
    compiled = wg.jit(dropout)
    draws(compiled)
    saved = safetensors.numpy.save({"rng": nn.get_rng_state()})
    want = draws(compiled)
    nn.manual_seed(1)
    nn.set_rng_state(wg.array(safetensors.numpy.load(saved)["rng"]))
    assert draws(compiled) == want


@pytest.mark.skipif(len(wg.devices()) < 2, reason="needs two devices")
def test_seeding_reaches_a_traced_function_after_a_draw_on_another_device():
    compiled, x = wg.jit(dropout), wg.ones(100, "f4")
    want = compiled(x).tolist()
    other = next(device for device in wg.devices() if device != x.device)
    assert nn.Linear(2, 2, device=other).weight.device == other
    nn.manual_seed(0)
    assert compiled(x).tolist() == want
    state, want = nn.get_rng_state(), compiled(x).tolist()
    nn.set_rng_state(state)
    assert compiled(x).tolist() == want


def test_fixed_initializers_write_through_views():
    x = wg.empty((4, 3), "f2")
    init.constant_(x, 7), init.eye_(x[:2]), init.zeros_(x[2, 1:]), init.ones_(x[3])
    assert x.tolist() == [[1, 0, 0], [0, 1, 0], [7, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize("shape", [(5, 3), (3, 2, 4), (0, 3)])
def test_orthogonal(shape):
    x = init.orthogonal_(wg.empty(shape, "f4"), 2).reshape(shape[0], numpy.prod(shape[1:]))
    product = x.T @ x if len(x) > x.shape[1] else x @ x.T
    assert_same(product, 4 * numpy.eye(min(x.shape), dtype="f4"), scaled_atol=1e-5)


def test_a_truncated_normal_has_no_outliers_at_distant_bounds(monkeypatch):
    monkeypatch.setattr("wgarray._random.sources.DeviceSource.unit", lambda self, *given: zero)
    zero = wg._primitives.elementwise.MathValue.of(wg.zeros(3, "f4"))
    assert abs(init.trunc_normal_(wg.empty(3, "f4"), std=0.02)).max() < 0.02 * 6


@pytest.mark.parametrize("drop_last, sizes", [(False, [4, 4, 2]), (True, [4, 4])])
def test_batches_keep_rows_together_in_a_new_order_each_time(drop_last, sizes):
    xs, ys = wg.arange(20).reshape(10, 2), numpy.arange(10)
    loader, orders = nn.batches(xs, ys, batch_size=4, drop_last=drop_last), []
    iter(loader)  # a process's first draw uploads the stream's state
    for _ in range(2):
        with counted() as counts:
            found = list(loader)
        assert counts["downloads"] == counts["uploads"] == 0
        assert len(loader) == len(sizes) and [len(y) for _, y in found] == sizes
        assert all((x[:, 0] == 2 * y).all() for x, y in found)
        orders.append([n for _, y in found for n in y.tolist()])
    assert orders[0] != orders[1] and len(set(orders[0])) == sum(sizes)


@pytest.mark.parametrize("rows, want", [(0, []), (1, [[0]]), (3, [[0, 1], [2]])])
def test_unshuffled_batches_of_one_array_are_copies(rows, want):
    loader = nn.batches(wg.arange(rows), batch_size=2, shuffle=False)
    for x in loader:
        x += 1
    assert [x.tolist() for x in loader] == want
    assert len(list(nn.batches(wg.arange(rows), batch_size=2))) == len(want)


@pytest.mark.parametrize(
    "error, source",
    [
        (TypeError, "nn.manual_seed(1.5)"),
        (TypeError, "nn.set_rng_state([1.0, 2.0])"),
        (ValueError, "nn.set_rng_state([1, 2, 3])"),
        (wg.TracingError, "wg.jit(lambda: nn.manual_seed(0))()"),
        (ValueError, "nn.batches(batch_size=1)"),
        (ValueError, "nn.batches(x, batch_size=0)"),
        (ValueError, "nn.batches(x, x.T, batch_size=1)"),
        (ValueError, "nn.batches(3.0, batch_size=1)"),
        (TypeError, "init.zeros_(numpy.ones(2))"),
        (TypeError, "init.normal_(x.astype(int))"),
        (ValueError, "init.normal_(x, std=-1)"),
        (ValueError, "init.uniform_(x, 1, 0)"),
        (ValueError, "init.trunc_normal_(x, a=8, b=9)"),
        (ValueError, "init.eye_(x[0])"),
        (ValueError, "init.xavier_normal_(x[0])"),
        (ValueError, "init.kaiming_normal_(x, mode='mean')"),
        (ValueError, "init.calculate_gain('gelu')"),
    ],
)
def test_bad_input(error, source):
    with pytest.raises(error):
        eval(source, {**globals(), "x": wg.ones((2, 3), "f4")})
