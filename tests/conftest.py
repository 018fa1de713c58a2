"""The settings, fixtures and count of shaders that all tests share."""

import gc
import os
import zlib

import hypothesis
import pytest
from placements import placement

import wgarray as wg
from wgarray._engine.open_devices import stream_of
from wgarray._runtime import adapters
from wgarray._runtime.wgpu_runtime import WgpuRuntime

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")

# A test that passes by running on the host has tested nothing.
os.environ.setdefault("WGARRAY_FALLBACK", "error")
os.environ.setdefault("WGARRAY_PLACEMENT", "device")  # see the `auto` fixture

# Mesa's software driver compiles a third faster without LLVM's optimiser, and a tenth faster again
# with narrow vectors. .ci/run runs the tests marked `optimised` with neither setting.
if os.environ.setdefault("GALLIVM_PERF", "nopt") == "nopt":
    os.environ.setdefault("LP_NATIVE_VECTOR_WIDTH", "128")

# The workers fill the cores, so idle threads of BLAS or PyTorch would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

shaders = []  # a checksum of each shader that this process, or a worker of its, has compiled


def pytest_configure():
    create = WgpuRuntime._create_pipeline

    def counting(runtime, source):
        shaders.append(zlib.crc32(source.text.encode()))
        return create(runtime, source)

    WgpuRuntime._create_pipeline = counting


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["shaders"] = shaders


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    shaders.extend(getattr(node, "workeroutput", {}).get("shaders", []))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{len(shaders)} shaders compiled, {len(set(shaders))} distinct")


def pytest_report_header():
    features = os.environ.get("WGARRAY_FEATURES", "native")
    return f"adapter: {adapters.default_device()}, features: {features}"


@pytest.fixture(autouse=True)
def freeze_older_objects():
    """Hide what earlier tests have cached from the collector, which many tests call."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def stream():
    """Return the default device's stream, with no work left over from another test."""
    wg.synchronize()
    return stream_of()


@pytest.fixture
def auto(monkeypatch):
    """Place work as users have it by default, in this process and in those that it starts."""
    monkeypatch.setenv("WGARRAY_PLACEMENT", "auto")
    with placement("auto"):
        yield


@pytest.fixture(params=["auto", "device"])
def either(request):
    """Run a test under each of the two placements that users can choose."""
    with placement(request.param):
        yield


@pytest.fixture
def room(stream):
    """Return a function that limits the device to some MiB beyond what is in use."""

    def limit(mib):
        wg.empty_cache()
        in_use = stream.runtime.pool._busy_bytes  # `stats` would add that of other devices
        wg.set_memory_limit(in_use + int(mib * 2**20))

    yield limit
    wg.set_memory_limit(None)


@pytest.fixture
def allow_fallback(monkeypatch):
    monkeypatch.setenv("WGARRAY_FALLBACK", "ignore")


@pytest.fixture(scope="session")
def second():
    """Return another logical device on the default one's adapter."""
    return adapters.Device(99, adapters.enumerate_adapters()[adapters.default_device().index])
