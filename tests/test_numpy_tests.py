"""The runner of NumPy's tests loses no failure, and excuses only what its rules describe."""

import importlib

import pytest
from support import ROOT


@pytest.fixture
def part(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"conformance.numpy_tests.{name}")


@pytest.fixture
def problems_of(part, monkeypatch):
    checks = part("checks")
    monkeypatch.setattr(checks, "problems", {})

    def run(*lines):
        code = checks.compile_with_checks("\n".join(lines), "example.py")
        exec(code, {"__check__": checks.Check, "pytest": pytest})
        return [problem.split(":")[0] for problem in checks.problems.values()]

    return run


def test_a_failed_assertion_hides_no_later_one(problems_of):
    found = problems_of("assert 1 == 2", "assert 1 == 1", "assert 1 / 0")
    assert found == ["assert 1 == 2 => AssertionError", "assert 1 / 0 => ZeroDivisionError"]


def test_an_expected_exception_still_reaches_its_handler(problems_of):
    raises = "with pytest.raises(AssertionError):", "    assert False"
    handled = "try:", "    assert False", "    raise SystemExit", "except AssertionError: pass"
    assert problems_of(*raises, *handled) == []


def test_a_missing_warning_hides_no_exception(problems_of, part):
    problems_of("with pytest.warns(RuntimeWarning):", "    1 / 0")
    assert any("ZeroDivisionError" in x for x in part("checks").problems.values())


def test_a_wrong_value_is_unexplained_beside_a_known_problem(part):
    known = part("known_failures")
    wrong = "assert_equal(a, b) => AssertionError: Arrays are not equal"
    wording = "with pytest.raises(TypeError): f() => AssertionError: Regex pattern did not match."
    outcome = part("journal").Outcome("core_umath::TestPower::test_any", "failed", [wording, wrong])
    assert known.unexplained(outcome, known.load()) == [wrong]


def test_a_journal_keeps_the_last_outcome_of_each_test(part, tmp_path):
    journal = part("journal")
    record = journal.Journal(tmp_path / "some.jsonl")
    record.add(*(journal.Outcome(name, "passed") for name in "ab"))
    record.forget(record.outcomes()[:1])
    assert [x.state for x in record.outcomes()] == ["waiting", "passed"]


def test_a_handler_that_only_rewords_hides_no_later_case(problems_of):
    cases = "    assert 1 == 2", "    assert 1 == 3"
    assert len(problems_of("try:", *cases, "except Exception: raise ValueError")) == 2
