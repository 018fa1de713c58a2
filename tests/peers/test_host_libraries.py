"""Matplotlib and pandas take device arrays with no conversion call."""

import numpy
import pandas
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from support import sample

import wgarray as wg

M = sample((12, 12), "f8")


def names(np):
    m = np.array(M)
    return {"np": np, "pd": pandas, "m": m, "x": np.arange(12.0), "y": m[0], "mask": m[0] > 0}


@pytest.mark.parametrize(
    "call",
    [
        "plot(x, y)", "plot(m)", "semilogy(abs(y))", "step(x, y)", "stem(x, y)",
        "scatter(x, y, abs(y) * 9, x)", "bar(x, y)", "hist(m.ravel(), 7)", "hist(m[:, :2])",
        "hist2d(x, y)", "errorbar(x, y, abs(y))", "fill_between(x, y, 0, where=mask)",
        "imshow(m, vmax=m.max() / 2)", "imshow(abs(m.reshape(6, 8, 3)) / 9)", "pcolormesh(x, x, m)",
        "contour(m)", "contourf(*np.meshgrid(x, x), m)", "quiver(m, m.T)", "boxplot(m)",
        "streamplot(x, x, m, m.T, density=0.3)", "violinplot(m[:, :2])", "pie(abs(y))",
        "axhline(y.mean())", "set_xlim(y.min(), y.max())", "text(y[0], y[1], f'{y[2]:.2f}')",
        "hlines(y, 0, x)", "stackplot(x, abs(m[:3]))", "set_xticks(x)", "psd(m.ravel(), NFFT=32)",
        "plot_surface(*np.meshgrid(x, x), m)", "plot3D(x, y, y)", "scatter3D(x, y, y)",
    ],
)  # fmt: skip
def test_a_plot_has_the_same_pixels(call):
    def pixels(np):
        figure = Figure((2, 2), 50)
        axes = figure.add_subplot(projection="3d" if "3D" in call or "surface" in call else None)
        eval(f"axes.{call}", names(np) | {"axes": axes})
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return bytes(canvas.buffer_rgba())

    assert pixels(wg) == pixels(numpy)


@pytest.mark.parametrize(
    "call",
    [
        "pd.Series(y)", "pd.Series(y, index=x)", "pd.DataFrame(m)", "pd.Series(pd.Index(y))",
        "pd.DataFrame({'a': x, 'b': y, 'c': mask})", "f.assign(z=y, w=y.max())",
        "s[mask]", "s.loc[mask]", "s.iloc[mask]", "f[mask]", "f.loc[mask, 1]",
        "s.iloc[y.argsort()]", "s.where(mask)", "s.isin(x)", "f.iloc[int(y.argmax())]",
        "s + y", "y + s", "s * y.max()", "y.max() * s", "s > y", "np.maximum(s, y)",
        "f - y", "f * m", "m * f", "f @ y", "f.assign(k=mask).groupby('k').sum()",
        "pd.Series(pd.cut(y, 3))",
    ],
)  # fmt: skip
def test_pandas(call):
    def run(np):
        return eval(call, names(np) | {"s": pandas.Series(M[1]), "f": pandas.DataFrame(M)})

    got, want = run(wg), run(numpy)
    if isinstance(want, pandas.DataFrame):
        pandas.testing.assert_frame_equal(got, want)
    else:
        pandas.testing.assert_series_equal(got, want)


def test_frames_become_arrays():
    frame = pandas.DataFrame(M)
    assert wg.asarray(frame).tolist() == M.tolist()
    assert float(wg.sum(wg.asarray(frame[0]))) == pytest.approx(M[:, 0].sum())


def test_numpy_s_as_strided_sees_the_strides_of_a_view():
    def windows(x):
        return numpy.lib.stride_tricks.as_strided(x, (3, 2), x.strides[:1] * 2).tolist()

    assert windows(wg.array(M)[::2, 3]) == windows(M[::2, 3])
