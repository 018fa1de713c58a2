"""Each function's results lie in memory as NumPy's do, whatever the order of its operands.

These tests compare only orders, and so compile few shaders. `test_names` compares values too.
"""

import functools
import inspect
import re
import warnings

import numpy
import pytest
from names_table import ORDERS, OWN_ORDER, Variant, compare, evaluate, load_cases, orders
from placements import placement
from support import thorough_except

import wgarray as wg

pytestmark = [pytest.mark.native_only, pytest.mark.usefixtures("allow_fallback")]

INDEX = "np.astype(a > 0, int)"
STACKS = "np.stack([s, h]).swapaxes(0, 1)"
OTHER_CALLS = [
    "t[:, i]", "t[..., i]", "t[[1, 0, 0]]", "t[:, [0, 2]]", "t[[0, 1], :, [1, 0]]", "t[:, m]",
    "t[1, :, i]", "t[:, 1, i]", "t[:, i, None]", "t[:, m[:, 0]]", "t[m[:2, :3]]", "t[:, True]",
    f"t[:, {INDEX}]", f"v[{INDEX}]", f"v[{INDEX}, None]", f"t[{INDEX}, :, {INDEX}]",
    f"np.take(t, {INDEX}, 1)", f"np.take_along_axis(a, {INDEX}, 0)",
    f"np.unravel_index({INDEX}, (2, 3))", f"np.ravel_multi_index([{INDEX}] * 2, (2, 3))",
    "s @ h", "a @ v[:4]", "v[:3] @ a", f"{STACKS} @ s", "np.matmul(s, h, order='F')",
    *(f"np.linalg.{name}({STACKS})" for name in ("det", "inv", "eigh", "svd", "qr", "pinv")),
    "np.dot(a, 2)", "np.choose(m, [a, b])", "np.select([m], [a], b)", "np.searchsorted(r, a)",
    "np.interp(a, r, v)", "np.polyval(v, a)", "np.add.outer(a, v)", "np.clip(1, a, b)",
    "np.lexsort((a, b))", "np.linspace(a, b, 3, axis=1)", "np.tile(a, (1, 1, 1))",
    "np.round(a * 1j, 1)", "np.round(a)", "np.isreal(a * 1j)", "np.iscomplex(a * 1j)",
    "np.delete(t, slice(0, 4, 2), 2)", "np.delete(t, [], 2)", "np.delete(t, m[0], 2)",
    "np.insert(t, [0, 2], 1, 1)", "np.compress([1, 0, 1], t, 1)", "np.sum(a, ())",
    "np.median(np.stack([t, t], 1), (0, 2))", "np.concatenate([a, a.tolist()])",
    "np.concatenate([a, numpy.array(b + 0)], -1)", "np.sort(numpy.array(a + 0), 0)",
    "np.random.default_rng(0).permutation(t, 1)", "np.random.default_rng(0).permuted(t)",
    "np.random.default_rng(0).permuted(t, axis=1)", "np.random.default_rng(0).choice(t, 2, axis=2)",
]  # fmt: skip
# NumPy's orders for these are accidents too, but only in some forms.
ODD_FORMS = {
    "broadcast": re.compile(r"geomspace|emath\.power|nan.*where="),
    "thin": re.compile("include_initial|median.*stack"),
    "mixed": re.compile("average"),
}


def calls_along_axes():
    """Return guesses at calls of each function along each axis. NumPy refuses the wrong ones."""
    for name in load_cases():
        function = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), numpy)
        if inspect.isroutine(function) and not name.startswith("ndarray."):
            for axis in (0, 1, -1) if "axis" in (function.__doc__ or "") else ():
                for second in ("", "1, ", "[0, 1], ", "t, "):
                    yield f"np.{name}(t, {second}axis={axis})"


CALLS = [*(x for calls in load_cases().values() for x in calls), *calls_along_axes(), *OTHER_CALLS]


def orders_of(call, variant, library):
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return orders(evaluate(call, variant, library)[0])


@pytest.mark.parametrize("form", thorough_except(["dense", *ORDERS], "rotated"))
def test_results_have_numpys_order_on_both_sides(form):
    variant, faults = Variant("float64", form), []
    for call in CALLS:
        try:
            want = orders_of(call, variant, numpy)
        except Exception:
            continue
        if all(len(axes) < 2 for axes in want):
            continue
        with placement("auto"):
            on_host = orders_of(call, variant, wg)
        on_device = orders_of(call, variant, wg)
        is_own = OWN_ORDER.search(call) or (form in ODD_FORMS and ODD_FORMS[form].search(call))
        if on_device != on_host or not (is_own or on_device == want):
            faults.append((call, want, on_host, on_device))
    assert not faults


@pytest.mark.slow
@pytest.mark.parametrize("form", ["transposed", "rotated"])
def test_other_calls_have_numpys_values(form):
    for call in OTHER_CALLS:
        if not re.search("eigh|svd|qr", call):  # their signs are free
            compare(call, Variant("float64", form))


@pytest.mark.parametrize("where", ["auto", "device"])
@pytest.mark.parametrize("form", ["transposed", "rotated", "reversed"])
def test_einsum_follows_operands_that_are_not_in_c_order(form, where):
    variant = Variant("float64", form)
    calls = [
        "np.einsum('...ij,...jk', a, s)", "np.einsum('...,...', a, b)", "np.einsum('ijk->kj', t)",
        "np.einsum(t, [0, 1, 2], t, [0, 3, 2], [0, 1, 3])", "np.einsum('...,...', a, b, order='A')",
    ]  # fmt: skip
    with placement(where):
        for call in calls:
            assert orders_of(call, variant, wg) == orders_of(call, variant, numpy), call


def test_a_long_einsum_asks_numpy_nothing():
    """NumPy would take 2 ** 40 steps over this ring of matrices, even on stand-ins."""
    ring = [x for n in range(40) for x in (wg.ones((2, 2)).T, [n, n + 1])]
    found = wg.einsum(*ring, [0, 40])
    assert found.flags.c_contiguous and found.tolist() == [[2.0**39] * 2] * 2
