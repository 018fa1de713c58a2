"""The shaders of other platforms hold nothing that their compilers are known to refuse."""

import numpy
import pytest
from compilers.lint import complaints, inlined_statements
from compilers.shaders import long_attention, planned, probe_shader
from compilers.targets import TARGETS
from support import sample, use_own_plans

import wgarray as wg
from wgarray._engine.program import Program

pytestmark = pytest.mark.native_only

DX12 = TARGETS["dx12"]

# In these, x and y are square and small, m is large, and z is complex.
WORK = [
    "wg.linalg.solve(x, y)", "wg.linalg.cholesky(x)", "wg.linalg.qr(x)", "wg.linalg.svdvals(x)",
    "x @ y", "m @ m.T", "wg.nn.functional.softmax(m, 1)", "m.cumsum(1)", "m.var(0)",
    "wg.sort(m, 1)", "wg.sort(m, None)", "wg.fft.fft(m)", "x ** y", "wg.exp(z)", "z / z.T",
    "wg.polyval(range(15), x)",
]  # fmt: skip


@pytest.fixture
def shaders_of(stream, monkeypatch):
    """Return a function that plans an expression for targets. Only what it waits for is run."""

    def collect(expression, dtype, names):
        square = sample((9, 9), dtype) + 20 * numpy.eye(9, dtype=dtype)
        host = {"x": square, "y": square.T, "m": sample((512, 256), dtype), "z": square * 1j}
        arrays = {name: wg.array(x) for name, x in host.items()}
        use_own_plans(stream, monkeypatch)
        found, make = set(), stream.plans.make

        def note(program):
            found.update((x, text) for x in names for _, text in planned(program, TARGETS[x]))
            return program

        monkeypatch.setattr(stream.plans, "make", lambda program: make(note(program)))
        result = eval(expression, {"wg": wg, **arrays})
        note(Program(stream.nodes, ()))
        assert found, result
        return found

    return collect


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("expression", WORK)
def test_nothing_is_known_to_break(expression, dtype, shaders_of):
    for name, text in shaders_of(expression, dtype, ["webgpu", "dx12", "metal"]):
        assert complaints(text, TARGETS[name]) == [], name


@pytest.mark.parametrize("name", TARGETS)
def test_nothing_in_the_probes_is_known_to_break(name):
    assert complaints(probe_shader(TARGETS[name]), TARGETS[name]) == []


@pytest.mark.parametrize(
    ("expression", "written_for", "given_to", "expected"),
    [
        ("wg.linalg.cholesky(x)", "webgpu", "dx12", "FXC may refuse its barriers"),
        ("wg.fft.fft(m)", "webgpu", "dx12", "FXC would take too long"),
        ("x + y", "amd", "metal", "it uses f64"),
        ("x + y", "metal", "dx12", "it uses 64-bit integers"),
        ("x + y", "dx12", "webgpu", "bytes of immediates"),
        ("wg.fft.fft(m.ravel()[:2048])", "amd", "webgpu", "bytes of workgroup memory"),
    ],
)
def test_a_shader_of_another_target_is_noticed(
    expression, written_for, given_to, expected, shaders_of
):
    texts = [text for _, text in shaders_of(expression, "float64", [written_for])]
    assert any(expected in x for text in texts for x in complaints(text, TARGETS[given_to]))


def test_the_compilers_get_attentions_largest_tiles():
    with long_attention(64) as program:
        found = list(planned(program, TARGETS["nvidia"]))
    texts = [text for name, text in found if name.startswith("attention")]
    assert len(texts) == 3
    for text in texts:
        assert complaints(text, TARGETS["nvidia"]) == []
        assert any("bytes of workgroup memory" in x for x in complaints(text, TARGETS["metal"]))


def test_statements_are_counted_as_if_inlined():
    text = "fn a() { x; y; }\nfn b() {\n    a();\n    a();\n}\nfn main(\n) {\n    b();\n    a();\n}"
    assert inlined_statements(text) == 10


def test_fxc_gets_no_fused_attention_in_emulated_float64(stream, monkeypatch):
    monkeypatch.setattr(stream, "target", stream.target._replace(float64=False, through_fxc=True))
    kernels = {}
    for dtype in "float32", "float64":
        q = wg.array(numpy.ones((2, 75, 16), dtype))
        result = wg.nn.functional.scaled_dot_product_attention(q, q, q)
        kernels[dtype] = {name for name, _ in planned(Program(stream.nodes, ()), DX12)}
        del result
    assert any("attention" in name for name in kernels["float32"])
    assert not any("attention" in name for name in kernels["float64"])
