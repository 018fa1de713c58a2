"""Kernels that users write in WGSL."""

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg

ROW_STATISTICS = """
@group(0) @binding(0) var<storage, read> x: array<T>;
@group(0) @binding(1) var<storage, read> scale: T;
@group(0) @binding(2) var<storage, read_write> sums: array<T>;
@group(0) @binding(3) var<storage, read_write> positives: atomic<u32>;

@compute @workgroup_size(4)
fn rows(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = id.x + 4 * id.z;
    if (row >= arrayLength(&sums)) { return; }
    for (var j = 0u; j < WIDTH; j++) {
        sums[row] += scale * x[row * WIDTH + j];
        atomicAdd(&positives, u32(x[row * WIDTH + j] > 0));
    }
}
"""
shader = wg.kernel(ROW_STATISTICS)


def statistics(x, scale):
    outputs, groups = [(len(x), x.dtype), ((), "u4")], (1, 1, 2)
    return shader(x, scale, outputs=outputs, workgroups=groups, T=x.dtype, WIDTH=x.shape[1])


def test_an_expression_broadcasts_fuses_and_is_cached():
    f = wg.elementwise(
        "twice(x) + max(y, z)", "x, y, z", helpers="fn twice(v: T) -> T { return v + v; }"
    )
    g = wg.elementwise("twice(x)", helpers="fn twice(v: T) -> T { return 3 * v; }")
    for dtype in ("float32", "int32", "float16", "uint8"):
        a, b = numpy.arange(6, dtype=dtype).reshape(2, 3) * 25, numpy.arange(3, dtype=dtype)
        x, y = wg.array(a), wg.array(b)
        for compiles in (1, 0):
            with counted() as counts:
                found = g(f(x + 1, y, 1)) + 1
            assert (counts["dispatches"], counts["compiles"]) == (1, compiles)
        assert_same(found, 3 * (2 * (a + 1) + numpy.maximum(b, 1)) + 1)
    assert_same(wg.elementwise("x > 1", dtype="f4")(2), numpy.float32(1))


def test_helpers_may_have_structs_and_constants():
    helpers = "const scale = 2; struct Pair { scale: T, other: T }"
    assert wg.elementwise("Pair(x, 0).scale * scale", helpers=helpers, dtype="f4")(3) == 6


def test_float64_gets_accurate_functions_or_a_clear_error():
    f, x = wg.elementwise("sin(x) + pow(exp(x), 0.1) + atan2(x, 2)"), sample(5, "float64")
    if x.dtype in wg.devices()[wg.ones(1).device.index].native_dtypes:
        assert_same(f(x), numpy.sin(x) + numpy.exp(x) ** 0.1 + numpy.arctan2(x, 2), rtol=1e-15)
        with pytest.raises(wg.KernelError, match="takes one f64"):
            wg.elementwise("sin(vec2(x, x)).x")(x)
    else:
        with pytest.raises(TypeError, match="convert the arrays to float32"):
            f(x)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_shader_with_many_inputs_and_outputs(dtype):
    host = (sample((3, 7)) * 9).round().astype(dtype)
    x, compiled = wg.array(host).T, wg.jit(lambda x, s: statistics(x + 0, s)[0] + 1)
    assert_same(statistics(x, 2), (2 * host.sum(0, dtype), numpy.array((host > 0).sum(), "u4")))
    with counted() as counts:
        statistics(x, 3)
    assert counts["compiles"] == 0
    for scale in (2.0, 3.0):
        assert_same(compiled(x, scale), (scale * host.sum(0) + 1).astype(dtype))


def test_gradients_come_through_custom_vjp():
    cube, slope = wg.elementwise("x * x * x"), wg.elementwise("3 * x * x * g", "x g")
    sums, x = wg.custom_vjp(lambda x: statistics(x, 1.0)[0]), wg.full((2, 2), 2, "f4")
    for f in (cube, sums.fun):
        with pytest.raises(TypeError, match=r"no derivative.*custom_vjp"):
            wg.grad(lambda x, f=f: f(x).sum())(x)
    cubed = wg.custom_vjp(cube)
    cubed.defvjp(lambda x: (cube(x), x), lambda x, g: (slope(x, g),))
    sums.defvjp(lambda x: (sums(x), None), lambda _, g: (wg.stack([g, g], 1),))
    assert wg.jit(wg.grad(lambda x: sums(wg.vmap(cubed)(x)).sum()))(x).tolist() == [[12, 12]] * 2


def small(source, *inputs, **template):
    return wg.kernel(source)(*inputs, outputs=[(1, "f4")], workgroups=1, **template)


def writing(value, kind="array<f32>"):
    return f"""@group(0) @binding(0) var<storage, read_write> out: {kind};
    @compute @workgroup_size(1) fn main() {{ out[0] = {value}; }}"""


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: wg.elementwise("x + missing")(x), r"x \+ missing"),
        (lambda x: wg.elementwise("x +")(x), "expected expression"),
        (lambda x: wg.elementwise("T(countOneBits(u64(x)))")(x), "64-bit countOneBits"),
        (lambda x: wg.elementwise("x", helpers="var<workgroup> w: f32;")(x), "no bindings"),
        (lambda x: small(writing("nothing")), r"out\[0\] = nothing"),
        (lambda x: small(writing("f32(sin(f64(out[0])))")), "64-bit sin"),
        (lambda x: small(writing("1.0"), x), "binding"),
        (lambda x: small(writing("1.0", "array<f32, 99>")), "size"),
        (lambda x: small("fn main() {}"), "entry"),
    ],
)
def test_bad_wgsl_names_its_line_and_loses_nothing(call, message):
    x = wg.ones(3, "f4")
    pending = x * 5
    with pytest.raises(wg.KernelError, match=f"(?si){message}") as caught:
        call(x)
    assert __file__ in str(caught.value) and (pending + x).tolist() == [6] * 3


@pytest.mark.parametrize(
    "call, kind, message",
    [
        (lambda: small(writing("1", "array<u32>")), TypeError, "holds uint32"),
        (lambda: small(writing("1.0"), N=wg.ones(1)), TypeError, "as an input"),
        (lambda: statistics(wg.ones((0, 2), "f4"), 1), ValueError, "0 bytes"),
        (lambda: shader(outputs=[], workgroups=70_000), ValueError, "at most 65535"),
        (lambda: wg.vmap(statistics, (0, None))(wg.ones((2, 2, 2), "f4"), 1), TypeError, "vmap"),
        (lambda: wg.elementwise("x")(1j), TypeError, "no numeric type"),
        (lambda: wg.elementwise("x")(1, 2), TypeError, "got 2"),
    ],
)
def test_misuse(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_a_shader_cannot_write_outside_its_output():
    neighbour = wg.array([1, 2], "f4")
    small(writing("1.0; for (var i = 1u; i < 9999u; i++) { out[i * 77u] = 9.0; }; out[0] = 1.0"))
    assert (neighbour + 0).tolist() == [1, 2]


def test_too_many_arrays_are_refused_with_the_limit(stream, monkeypatch):
    monkeypatch.setattr(stream, "target", stream.target._replace(max_bindings=4))
    arrays = [wg.ones(3, "f4") for _ in range(4)]
    for call in (
        lambda: small(writing("1.0"), *arrays),
        lambda: wg.elementwise("a + b + c + d", "a, b, c, d")(*arrays),
    ):
        with pytest.raises(ValueError, match=r"needs 5 bindings .* can bind 4 arrays"):
            call()
