"""Fourier transforms, at each length and dtype that takes another path."""

import numpy
import pytest
from support import DTYPES, assert_same, check, counted, sample, tolerance, use_own_plans

import wgarray as wg
from wgarray._kernels.fft import passes

SINGLE = tolerance("float32")
ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
MANY_AXES = [stem + suffix for stem in ONE_AXIS[:4] for suffix in "2n"]


def signal(name, shape, dtype="complex64"):
    x = sample(shape, dtype)
    return x.real.copy() if name.startswith(("rfft", "ihfft")) else x


def compare(name, x, scaled_atol=SINGLE, **options):
    check(lambda np, x: getattr(np.fft, name)(x, **options), x, scaled_atol=scaled_atol)


def assert_accurate(x, axis=-1):
    """Assert that the root-mean-square error grows only as the root of the number of stages."""
    got, want = numpy.asarray(wg.fft.fft(x, axis=axis)), numpy.fft.fft(x.astype("G"), axis=axis)
    assert got.dtype == x.dtype
    bound = numpy.finfo(x.dtype).eps * numpy.log2(2 * x.shape[axis]) ** 0.5
    assert numpy.linalg.norm(got - want) < bound * numpy.linalg.norm(want)


@pytest.fixture
def tune(stream, monkeypatch):
    """Set tunables, so that short transforms take the paths of long ones."""

    def change(**settings):
        use_own_plans(stream, monkeypatch)
        for name, value in settings.items():
            monkeypatch.setattr(passes, name, value)

    return change


def test_every_short_length_shares_one_shader():
    compare("fft", sample((3, 4), "complex64"))
    before = passes.pass_source.cache_info().misses
    for n in range(1, 131):
        assert_accurate(sample((3, n), "complex64"))
    assert passes.pass_source.cache_info().misses == before


@pytest.mark.parametrize("n", [255, 256, 257, 2048, 2187, 3721, 4096, 4099, 4116, 30030, 65536])
def test_lengths_around_a_tile(n):
    assert_accurate(sample(n, "complex64"))


@pytest.mark.parametrize("n", [60, 67, 1024, 2048, 2058])
def test_double_precision(n):
    assert_accurate(sample((2, n), "complex128"))


@pytest.mark.parametrize("lines", [1, 255, 256, 257, 32769])
def test_many_short_lines(lines):
    assert_accurate(sample((lines, 3), "complex64"))
    assert_accurate(sample((3, lines), "complex64"), axis=0)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "shape, dtype",
    [
        ((5, 960), "complex64"),
        ((300, 7), "complex64"),
        ((2, 11 * 17, 19), "complex64"),
        ((1, 16384), "complex64"),
        ((3, 24), "complex128"),
        ((37, 256), "complex64"),
        ((300, 16), "complex64"),
        ((2, 16, 19), "complex64"),
        ((1, 13 * 11 * 8 * 8, 3), "complex64"),
        ((1, 4096), "complex128"),
    ],
)
def test_specialised_shaders(shape, dtype, tune):
    tune(SPECIALISED_POINTS=1)
    assert_accurate(sample(shape, dtype), axis=1)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ONE_AXIS[2:])
@pytest.mark.parametrize("n, dtype", [(2, "c8"), (45, "c8"), (90, "c8"), (6, "c16")])
def test_specialised_real_transforms(name, n, dtype, tune):
    tune(SPECIALISED_POINTS=1)
    for shape in [(70, n + 1), (3, n // 3 + 1), (2, n - 1, 3)]:
        compare(name, signal(name, shape, dtype), tolerance(dtype), n=n, axis=1, norm="ortho")


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["ifft", "rfft", "irfft"])
def test_specialised_passes_pad_and_cut(name, tune):
    tune(SPECIALISED_POINTS=1)
    compare(name, signal(name, (3, 5001)), n=16384, norm="ortho")
    compare(name, signal(name, (19, 200)), n=512)


@pytest.mark.slow
def test_specialised_passes_multiply_by_the_chirp(tune):
    tune(SPECIALISED_POINTS=5000)  # the chirp's own transform is left to the shared shaders
    compare("rfft", signal("rfft", (2, 2059, 3)), n=2 * 1031, axis=1, norm="ortho")


@pytest.mark.parametrize("n, dispatches", [(67, 5), (4099, 9)])
def test_prime_lengths_multiply_inside_their_passes(n, dispatches):
    x = wg.array(sample((2, n), "float32"))
    with counted() as work:
        found = numpy.array(wg.fft.fft(x))
    assert work["dispatches"] == dispatches
    assert not found[:, 0].imag.any()


@pytest.mark.thorough
def test_large_real_images():
    x = sample((3, 240, 240))
    check(lambda np, x: (np.fft.rfft2(x), np.fft.irfft2(np.fft.rfft2(x))), x, scaled_atol=SINGLE)
    gradient = wg.grad(lambda x: (wg.fft.irfft2(wg.fft.rfft2(x)) ** 2).sum())(wg.array(x))
    assert_same(gradient, 2 * x, scaled_atol=SINGLE)


@pytest.mark.parametrize("name", ONE_AXIS)
def test_three_passes(name, tune):
    tune(TILE_BYTES=2048)
    compare(name, signal(name, (2, 4501)), n=9000)
    compare(name, signal(name, (2, 5000, 3)), n=4725, axis=1, norm="ortho")


@pytest.mark.thorough
@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize("n", [None, 1, 2, 7, 12, 14, 45, 67, 134, 4500])
def test_padding_and_cutting(name, n):
    for axis, norm in enumerate(["backward", "ortho", "forward"]):
        compare(name, signal(name, (2, 12, 5)), n=n, axis=axis, norm=norm)


@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize("n", [134, 201, 8192])
def test_whole_real_spectra(name, n):
    compare(name, signal(name, (2, n)), n=n)


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes(dtype):
    scaled_atol = (
        1e-3 if dtype == "float16" else tolerance(dtype)
    )  # NumPy rounds 1 / n to that dtype
    for name in ("fft", "rfft", "irfft"):
        compare(name, sample((3, 10), dtype), scaled_atol)


@pytest.mark.parametrize(
    "view",
    [
        lambda np, x: x.T,
        lambda np, x: x[::-1, 1:, ::-2],
        lambda np, x: x[1].T,
        lambda np, x: x.imag[:, 2],
        lambda np, x: np.broadcast_to(x[0, :, :1], (3, 6, 4)),
        lambda np, x: x * 2 + 1,
    ],
)
def test_views(view):
    x = sample((4, 6, 10), "complex64")
    check(
        lambda np, x: [np.fft.fft(view(np, x), axis=axis) for axis in (0, 1, -1)],
        x,
        scaled_atol=SINGLE,
    )
    check(
        lambda np, x: [np.fft.rfft(view(np, x).real, axis=a) for a in (0, -1)],
        x,
        scaled_atol=SINGLE,
    )
    check(lambda np, x: [np.fft.irfft(view(np, x), axis=a) for a in (0, -1)], x, scaled_atol=SINGLE)


@pytest.mark.parametrize("name", MANY_AXES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"axes": (2, 0), "norm": "ortho"},
        {"axes": (1, 1)},
        {"s": (7, -1, 3), "axes": (0, 2, 1), "norm": "forward"},
        {"s": (3,), "axes": (0, 1)},
        {"axes": (3,)},
    ],
    ids=str,
)
def test_several_axes(name, options):
    compare(name, signal(name, (4, 5, 6)), **options)


def test_deprecated_forms_warn():
    x = sample((4, 6), "complex64")
    with pytest.warns(DeprecationWarning, match="axes"):
        assert_same(wg.fft.fftn(x, (5,)), numpy.fft.fft(x, 5), scaled_atol=SINGLE)
    with pytest.warns(DeprecationWarning, match="None"):
        assert_same(wg.fft.irfftn(x, (4, None), (0, 1)), numpy.fft.irfft2(x), scaled_atol=SINGLE)


@pytest.mark.parametrize("name", ONE_AXIS)
def test_empty_input_and_bad_arguments(name):
    for options in [{"n": 0}, {"n": -1}, {"n": 2.0}, {"axis": 2}, {"norm": "both"}]:
        compare(name, signal(name, (3, 4)), **options)
    for shape in [(0, 4), (3, 0), (3, 1), ()]:
        compare(name, signal(name, shape))
    assert not numpy.asarray(getattr(wg.fft, name)(wg.zeros((3, 0), "f4"), 4)).any()


def test_out():
    def in_place(np, x):
        assert np.fft.fft(x[::2], out=x[1::2]).base is x
        assert np.fft.ifftn(x, out=x) is x
        return x

    x = sample((4, 6), "complex64")
    check(in_place, x, scaled_atol=SINGLE)
    check(lambda np, x: np.fft.fft(x, out=np.empty((4, 6), "f4")), x)
    check(lambda np, x: np.fft.fft(x, out=np.empty((4, 5), "c8")), x)


@pytest.mark.parametrize("n", [12, 134, 4500])
def test_unpaired_frequencies_are_real(n):
    spectrum = numpy.asarray(wg.fft.rfft(sample(n)))
    assert spectrum[0].imag == spectrum[-1].imag == 0
    clean = wg.fft.irfft(spectrum)
    spectrum.imag[[0, -1]] = numpy.nan
    assert_same(wg.fft.irfft(spectrum), numpy.asarray(clean))


def test_simple_signals_are_exact_and_rows_are_independent():
    x = numpy.array([[1] * 8, range(8), [numpy.nan] * 8, [1] + [0] * 7], "f4")
    for name in ("fft", "rfft"):
        got, want = numpy.asarray(getattr(wg.fft, name)(x)), getattr(numpy.fft, name)(x)
        numpy.testing.assert_array_equal(got[[0, 3]], want[[0, 3]])
        numpy.testing.assert_allclose(got, want, rtol=SINGLE)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(name):
    for arguments in [(1,), (8,), (9, 0.1), (numpy.int32(6), 2), (-3,), (0,), (2.5,)]:
        check(lambda np, given=arguments: getattr(np.fft, name)(*given))
    found = getattr(wg.fft, name)(7, d=0.3, dtype=wg.float32, device=wg.ones(1).device)
    assert_same(found, getattr(numpy.fft, name)(7, 0.3).astype("f4"))
    with pytest.raises(ValueError, match="floating"):
        getattr(wg.fft, name)(7, dtype=int)


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
@pytest.mark.parametrize("axes", [None, 1, (0, -1), (), 3])
def test_shifts(name, axes):
    compare(name, sample((3, 4, 5), "int32"), 0, axes=axes)


@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize("n", [4, 9, 16, 67])
def test_gradient_is_the_conjugate_transpose(name, n):
    def transform(np, x):
        return getattr(np.fft, name)(x, n, norm="ortho")

    for x in (signal(name, 7), sample(7)):
        basis = numpy.eye(7, dtype=x.dtype)
        weights = sample(transform(numpy, x).shape, transform(numpy, x).dtype, seed=1).conj()
        want = (transform(numpy, basis) @ weights).real.astype(x.dtype)
        if x.dtype.kind == "c":
            want += 1j * (transform(numpy, 1j * basis) @ weights).real
        gradient = wg.grad(lambda x, weights: (transform(wg, x) * weights).real.sum())
        assert_same(gradient(wg.array(x), weights), want, scaled_atol=SINGLE)


def test_second_derivative():
    def energy(x):
        return (wg.fft.irfft(wg.fft.rfft(x)) ** 2).sum()

    found = wg.grad(lambda x: wg.grad(energy)(x).sum())(wg.array(sample(10)))
    assert_same(found, numpy.full(10, 2, "f4"), rtol=SINGLE)


def test_work(stream):
    x = wg.array(sample((50, 60), "complex64"))
    with counted() as counts:
        found = numpy.fft.fft(x[::-1], 64, axis=0, norm="ortho")
    assert counts["dispatches"] == 2  # the roots, and one pass that pads and scales
    assert counts["extra_bytes"] < 1.5 * found.nbytes
    roomy = stream.target._replace(workgroup_bytes=48 << 10)
    assert passes._pass_lengths(roomy, x.dtype, 1 << 24, 1) == [256] * 3
    assert passes._pass_lengths(roomy, numpy.dtype("c16"), 960, 481) == [960]
