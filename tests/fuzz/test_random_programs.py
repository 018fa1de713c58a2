"""A sample of what `python -m tests.fuzz` runs."""

import pytest

import fuzz


def seeds(quick, slow):
    return [pytest.param(n, marks=[pytest.mark.slow] * (n >= quick)) for n in range(quick + slow)]


def require_same(case):
    assert fuzz.difference(case) is None, fuzz.shrink(case).script()


@pytest.mark.parametrize(
    "fuse, reuse", [(True, True), (True, False), (False, True), (False, False)]
)
@pytest.mark.parametrize("seed", seeds(12, 12))
def test_random_program(seed, fuse, reuse):
    require_same(fuzz.generate(seed, mode="plain")._replace(fuse=fuse, reuse=reuse))


@pytest.mark.parametrize("seed", seeds(12, 24))
def test_random_program_on_a_short_stream(seed):
    require_same(fuzz.generate(100 + seed, mode="plain")._replace(short_stream=True))


def test_a_wrong_result_is_noticed_and_shrunk():
    wrong = "v1 = np.array([np.__name__ == 'numpy'])"
    case = fuzz.Case(("v0 = np.ones(3)", wrong, "v2 = v0 + 1"))
    assert fuzz.difference(case) and fuzz.shrink(case).lines == (wrong,)


def test_an_exact_subnormal_rules_a_program_out():
    lines = "v0 = np.float32([2.0**-64]) / 2.0**64", "v1 = np.array([np.__name__ == 'numpy'])"
    assert fuzz.difference(fuzz.Case(lines)) is None
