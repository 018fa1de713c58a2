import os

import hypothesis
import pytest

import wgarray as wg
from wgarray._engine.open_devices import stream_of
from wgarray._runtime import adapters

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")

# A test that passes by running on the host has tested nothing.
os.environ.setdefault("WGARRAY_FALLBACK", "error")

# On Mesa's software driver, LLVM's optimiser would take a third of the suite's time. Mesa's own
# passes still run, and .ci/run checks the arithmetic with both.
os.environ.setdefault("GALLIVM_PERF", "nopt")


def pytest_report_header():
    features = os.environ.get("WGARRAY_FEATURES", "native")
    return f"adapter: {adapters.default_device()}, features: {features}"


@pytest.fixture(autouse=True)
def stream():
    """The default device's stream, with no work left over from another test."""
    wg.synchronize()
    return stream_of()


@pytest.fixture
def allow_fallback(monkeypatch):
    monkeypatch.setenv("WGARRAY_FALLBACK", "ignore")


@pytest.fixture(scope="session")
def second():
    """Another logical device on the default one's adapter."""
    return adapters.Device(99, adapters.enumerate_adapters()[adapters.default_device().index])
