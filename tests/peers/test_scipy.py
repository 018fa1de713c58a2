"""SciPy with SCIPY_ARRAY_API=1, and without it."""

import numpy
import pytest
import scipy
from support import assert_same, run_python, sample

import wgarray as wg

A = sample((6, 40), "f8")
INPUTS = {"a": A, "b": sample((6, 40), "f8", 1), "p": abs(A) / 5 + 0.01, "v": A[0], "k": A[1, :5]}


def each(names, arguments):
    return [f"{name}({arguments})" for name in names.split()]


CALLS = {
    "special": [
        *each("erf erfc expit ndtr logsumexp softmax log_softmax i0 log_ndtr", "a"),
        *each("gammaln psi logit erfinv ndtri entr", "p"),
        *each("xlogy rel_entr gammainc", "p, p + 1"),
        "logsumexp(a, axis=1, b=p, return_sign=True)",
    ],
    "fft": [
        *each("fft ifft rfft irfft fft2 rfftn hfft fftshift ifftshift dct idst dctn", "a"),
        "fft(a, 50, 0, 'ortho')",
        "fftfreq(8, xp=xp)",
        "fht(v, 0.1, 0)",
    ],
    "stats": [
        *each("zscore skew kurtosis sem rankdata variation kstat tmean tvar iqr mode", "a"),
        *each("gmean hmean entropy gstd gzscore", "p"),
        *each("circmean circvar median_abs_deviation differential_entropy", "v"),
        *each("jarque_bera normaltest skewtest kurtosistest describe", "v"),
        *each("ttest_ind ttest_rel pearsonr f_oneway bartlett kruskal zmap", "a[0], b[0]"),
        "moment(a, 3)", "ttest_1samp(a, 0.1)", "quantile(a, 0.3)", "trim_mean(a, 0.2)",
        "chisquare(p)", "combine_pvalues(p[0])", "pmean(p, 2)", "lmoment(v)",
    ],
    "signal": [
        *each("fftconvolve oaconvolve convolve correlate", "v, k"),
        *each("hilbert detrend", "a"),
        "fftconvolve(a, b[:2, :3], 'same')", "resample(v, 25)", "lfilter(k, xp.ones(1), v)",
        "savgol_filter(v, 5, 2)", "windows.hann(9, xp=xp)", "freqz(k, worN=8)",
    ],
    "cluster": [
        "vq.whiten(a.T)", "vq.vq(a.T, b.T[:3])", "vq.kmeans(a.T, a.T[:3])",
        "vq.kmeans2(a.T, a.T[:3])", "hierarchy.linkage(a)",
    ],
    "integrate": ["trapezoid(a)", "cumulative_trapezoid(a)"],
    "ndimage": ["gaussian_filter(a, 1)"],
}  # fmt: skip


def assert_alike(got, want):
    if isinstance(want, tuple):
        assert len(got) == len(want)
        for pair in zip(got, want):
            assert_alike(*pair)
    else:
        assert wg.is_wgarray(got) or not numpy.ndim(want)
        assert_same(wg.asarray(got), numpy.asarray(want), scaled_atol=1e-11)


@pytest.mark.parametrize("call", [f"{module}.{x}" for module in CALLS for x in CALLS[module]])
def test_results_are_numpy_s_and_on_the_device(call):
    def run(xp):
        given = {name: xp.array(x) for name, x in INPUTS.items()}
        return eval(f"scipy.{call}", {"scipy": scipy, "xp": xp, **given})

    want = run(numpy)
    assert_alike(run(wg), want)


@pytest.mark.parametrize("name", ["erf", "gammaln", "logsumexp", "softmax"])
def test_special_functions_have_gradients(name):
    def slope(module):
        return wg.grad(lambda x: (getattr(module, name)(x) ** 2).sum())(INPUTS["p"])

    assert_same(slope(scipy.special), numpy.asarray(slope(wg.special)), scaled_atol=1e-12)


WITHOUT_THE_VARIABLE = """
import numpy, scipy, wgarray as wg
calls = (
    "special.erf(x)", "fft.fft(x)", "stats.zscore(x)", "signal.fftconvolve(x, x)",
    "signal.lfilter([1, 1], [1], x)", "signal.welch(x, nperseg=4)", "signal.find_peaks(x)[0]",
    "linalg.solve(numpy.eye(8), x)", "spatial.distance.cdist(x[:, None], x[:, None])",
    "interpolate.CubicSpline(x.cumsum(), x)(x)", "ndimage.gaussian_filter(x, 1)",
    "optimize.minimize(lambda y: ((y - x) ** 2).sum(), x * 0, method='Powell').x",
    "optimize.curve_fit(lambda t, c: c * t, x, 2 * x + x[::-1])[0]",
    "sparse.csr_array(numpy.eye(8)) @ x",
    "integrate.solve_ivp(lambda t, y: -y, (0, 1), x).y",
)
for call in calls:
    x = numpy.arange(8.0) % 3 + 1
    want = eval(f"scipy.{call}")
    x = wg.array(x)
    numpy.testing.assert_allclose(eval(f"scipy.{call}"), want, 1e-6, 1e-9, err_msg=call)
"""


def test_without_the_variable_scipy_works_on_host_copies():
    done = run_python("-c", WITHOUT_THE_VARIABLE, SCIPY_ARRAY_API=None, WGARRAY_FALLBACK=None)
    assert done.returncode == 0, done.stderr
