"""`errstate` and `seterr` on device work."""

import numpy
import pytest
from support import counted

import wgarray as wg

pytestmark = pytest.mark.native_only

CALLS = [
    "x / 0",
    "0 / (x - x)",
    "np.log(x - 1)",
    "np.sqrt(-x)",
    "np.exp(1000 * x)",
    "np.exp(-1000 * x)",
    "x.astype('f4') * 3e38",
    "x.astype(int) // 0",
    "np.divide(x, x - 1, out=x, where=x > 1)",
    "np.sum(x * 5e307)",
    "np.cumprod(x * 1e200)",
    "(x * 1e200) @ (x * 1e200)",
    "(x * np.nan).astype(int)",
    "(x * 1e300).astype('f4')",
    "x * np.inf + 1",
    "np.max(x * np.nan)",
    "np.linalg.norm(x - x)",
    "np.multiply.reduce(x * 1e200)",
]


def outcome(call, np, **settings):
    with np.errstate(all="ignore"), np.errstate(**settings):
        try:
            eval(call, {"np": np, "x": np.arange(1.0, 4)})
        except FloatingPointError as error:
            return str(error)
    return None


@pytest.mark.parametrize("kind", ["divide", "over", "under", "invalid"])
@pytest.mark.parametrize("call", CALLS)
def test_raises_where_numpy_does(call, kind):
    assert outcome(call, wg, **{kind: "raise"}) == outcome(call, numpy, **{kind: "raise"})


def test_a_handler_is_called_once():
    seen = []
    with wg.errstate(divide="call", call=lambda kind, _: seen.append(kind)):
        assert (wg.ones(3) / 0).tolist() == [numpy.inf] * 3
    assert seen == ["divide by zero"]


def test_seterr_reaches_calls_that_were_seen_before():
    x = wg.ones(3)
    assert (x / 0.0 / 0.0).tolist() == [numpy.inf] * 3
    before = wg.seterr(all="raise")
    try:
        with pytest.raises(FloatingPointError):
            x /= 0.0
    finally:
        wg.seterr(**before)


def test_ignoring_errors_costs_no_read_back():
    x = wg.array([1.0, 0.0])
    with counted() as counts, wg.errstate(all="ignore"):
        kept = wg.log(x / x).sum()
    assert counts["downloads"] == 0 and wg.isnan(kept)
