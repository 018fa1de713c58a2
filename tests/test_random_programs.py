import pytest
import random_programs

from wgarray._engine.program import Options

MODES = [Options(fuse, reuse) for fuse in (True, False) for reuse in (True, False)]


def run(tape, options, seed):
    tape.configure(options)
    try:
        assert (failure := random_programs.report(seed)) is None, failure
    finally:
        tape.configure(Options())


@pytest.mark.parametrize("options", MODES, ids=str)
@pytest.mark.parametrize("seed", range(16))
def test_random_program(tape, seed, options):
    run(tape, options, seed)


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_program_on_a_short_tape(tape, seed, monkeypatch):
    """Automatic flushes then fall in the middle of expressions."""
    monkeypatch.setattr(tape, "max_weight", min(tape.max_weight, 34))
    run(tape, Options(), seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1000, 1150))
def test_more_random_programs(tape, seed):
    run(tape, Options(), seed)


def test_a_wrong_result_is_noticed():
    assert random_programs.difference(["v0 = np.array([np.__name__ == 'numpy'])"])
