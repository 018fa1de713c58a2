"""Subclasses of `tuple`, `list`, `int`, `float` and `str` act as they do in NumPy."""

import warnings

import numpy
import pytest
from misuse_calls import UNSEEDED, WITH_TWINS
from names_table import Variant, compare, evaluate, load_cases
from placements import PLACEMENTS, placement
from subclasses import subclassed, variations
from support import thorough_except

import wgarray as wg

pytestmark = [pytest.mark.native_only, pytest.mark.usefixtures("allow_fallback")]

KEYS = [
    "(0, 2)", "(1,)", "1", "-1", "(slice(None), 1)", "(..., 1)", "(None, 0)", "()", "[0, 2]",
    "([0, 1], [2, 3])", "((0, 1), (2, 3))", "(i, 1)", "(i[0], i[1])", "(m,)", "(slice(1, 3), [0])",
    "[True, False, True]", "[[0], [1]]", "[i[0], i[1]]", "(m[:, 0], 2)", "(0, 7)", "(0, 1, 2)",
]  # fmt: skip
FLAT_KEYS = ["5", "(5,)", "[1, 7]", "([1, 7],)", "(slice(2, 5),)", "(m.ravel(),)"]
OPERANDS = ["2", "300", "2.5", "1j", "[1, 2, 3, 4]", "(1, 2, 3, 4)"]
OTHER_CALLS = {
    "reads": [f"a[{key}]" for key in KEYS],
    "writes": [f"a.__setitem__({key}, {new})" for key in KEYS for new in ("7", "b[0, 0]")],
    "written values": [
        *(f"a.__setitem__({key}, {x})" for key in ("0", "(0, 1)", "m") for x in OPERANDS),
        "a.__setitem__((0, slice(None)), b[1])", "a.__setitem__(0, [z, z, z, z])", "a.fill(2)",
    ],
    "at": [f"np.add.at(a, {key}, 1)" for key in KEYS],
    "flat": [
        call.format(x, key)
        for call in ("{}.flat[{}]", "{}.flat.__setitem__({}, 7)")
        for x in ("a", "a.T")
        for key in FLAT_KEYS
    ],
    "item": ["a.item((1, 2))", "a.item(1, 2)", "a.item(5)", "a.item((5,))", "a.T.item(5)"],
    "scalars": ["a.sum()[()]", "a.sum()[(None,)]", "z[()]", "z[(...,)]", "[1, 2, 3][i[0]]"],
    "operators": [
        call.format(x)
        for call in ("a + {}", "{} * a", "a < {}", "a == {}", "a.sum() + {}", "{} - a.sum()")
        for x in OPERANDS
    ],
    "powers": ["p ** 2", "p ** 0.5", "2 ** p", "p.sum() ** 2", "divmod(p, 2)", "a @ [1, 2, 3, 4]"],
    "in place": [f"a.__iadd__({x})" for x in OPERANDS],
    "promotion": [
        call.format(x)
        for call in (
            "np.add(a, {})", "np.where(m, a, {})", "np.clip(a, {}, None)", "np.result_type(a, {})",
            "np.concatenate([a, {}], None)", "np.select([m], [a], {})", "np.choose(m, [a, {}])",
            "np.copyto(a, {})", "np.full(2, {})", "np.full_like(a, {})", "np.array({})",
            "np.isclose(a, {})", "np.append(v, {})", "np.dot(a, {})", "np.sum(a, initial={})",
        )
        for x in OPERANDS[:4]
    ],
    "shapes": [
        "a.reshape((2, 6))", "a.reshape(2, 6, order='F')", "a.transpose((1, 0))", "a.sum((0, 1))",
        "a.sum(axis=0)", "setattr(a, 'shape', (4, 3))", "a.copy('F')", "a.astype('int16', 'F')",
        "a.T.tobytes('A')", "a.flatten('F')", "a.flags['C_CONTIGUOUS']", "np.add(a, b, order='F')",
        "np.add(a, b, out=(b,))", "np.sum(t.T, 1)", "np.cumsum(a.T, 0)", "np.ndarray((2, 0))",
    ],
}  # fmt: skip
CALLS = load_cases() | OTHER_CALLS
for _name, _calls in WITH_TWINS.items():
    if _name.startswith("random.") and _name not in UNSEEDED:
        CALLS[_name] = _calls


def is_accepted(call, variant):
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            evaluate(call, variant, numpy)
        except Exception:
            return False
    return True


def run(names, dtype):
    """Compare the variations of some names' calls. Of those that NumPy refuses, only keys count."""
    variant, accepted = Variant(dtype, "dense"), 0
    for name in names:
        for call in (x for plain in CALLS[name] for x in variations(plain)):
            try:
                if name in ("reads", "writes") or is_accepted(call, variant):
                    accepted += compare(call, variant)
            except BaseException as error:
                error.add_note(f"in {call} with {dtype} inputs")
                raise
    assert accepted


@pytest.mark.parametrize("where", thorough_except(PLACEMENTS, "auto", "device"))
@pytest.mark.parametrize("name", OTHER_CALLS)
def test_indices_operands_and_methods(name, where):
    with placement(where):
        run([name], "float32")


@pytest.mark.parametrize("where", ["auto", pytest.param("device", marks=pytest.mark.slow)])
def test_arguments_of_every_function(where):
    with placement(where):
        run(CALLS, "uint8")  # a narrow dtype shows which numbers are weak
        if where == "device":
            run(CALLS, "float32")


@pytest.mark.parametrize("where", PLACEMENTS)
def test_a_named_tuple_names_one_element(where):
    with placement(where):
        a = wg.zeros((3, 4), "int32")
        a[subclassed((0, 2))] = 7
        a[subclassed(1)][subclassed(3)] += 5  # a member of an enumeration gives a view
        assert a.tolist() == [[0, 0, 7, 0], [0, 0, 0, 5], [0] * 4]
        assert wg.jit(lambda x: x[subclassed((0, 2))])(a).tolist() == 7
