"""Measures which of NumPy's functions wait for the device, so that their help can say so.

    python tests/names/waits.py

rewrites wgarray/_help/waits.py from the cases in this folder.
"""

import contextlib
import os
import pathlib
import sys
import tempfile
import textwrap
import warnings

sys.path.append(str(pathlib.Path(__file__).parents[1]))

import numpy
from names_table import load_cases, names_in, samples

import wgarray as wg
from wgarray._engine.open_devices import stream_of
from wgarray._help import docstrings, waits

MODULES = wg, wg.linalg, wg.fft, wg.emath, wg.lib.stride_tricks
FUNCTIONS = {k: x for module in MODULES for k, x in docstrings.numpy_functions(module).items()}
DTYPES = "float64", "int32"
REFUSALS = TypeError, ValueError, LookupError, ArithmeticError, NotImplementedError
# These wait only in cases that give a size or an axis as a device array, as any function would.
GIVEN_SIZES = {
    "arange", "array_split", "fft.fftfreq", "fft.fftshift", "hsplit", "ones", "partition", "roll",
    "split", "zeros",
}  # fmt: skip

# These functions have no case in the table. `measure` makes the files that they read.
CASES = load_cases() | {
    **{name: [f"np.{name}(a)"] for name in ("array2string", "array_repr", "array_str")},
    **{name: [f"np.{name}('out', a)"] for name in ("save", "savetxt", "savez", "savez_compressed")},
    **{name: [f"np.{name}('text')"] for name in ("fromfile", "genfromtxt", "loadtxt")},
    "from_dlpack": ["np.from_dlpack(a)"],
    "frombuffer": ["np.frombuffer(bytes(16))"],
    "fromregex": ["np.fromregex('text', r'(\\d)', [('digit', 'int32')])"],
    "fromstring": ["np.fromstring('1 2', sep=' ')"],
    "iinfo": ["np.iinfo(i.dtype)"],
    "load": ["np.load('array.npy')"],
}
# These calls wait, or do not, unlike all the table's cases of their functions.
for name, call in {
    "bincount": "np.bincount(i.astype('uint8'), minlength=256)",
    "fromiter": "np.fromiter(range(3), 'float32')",
    "histogram_bin_edges": "np.histogram_bin_edges(v, 2, (0, 1))",
    "histogramdd": "np.histogramdd(v[:, None], 2, [(0, 1)])",
    "interp": "np.interp(v, r, w, period=r[4])",
    "searchsorted": "np.searchsorted(v, w, sorter=i)",
    **{f"emath.{x}": f"np.emath.{x}(v * 1j)" for x in set(wg.emath.__all__) - {"logn", "power"}},
    **{f"emath.{x}": f"np.emath.{x}(v * 1j, w * 1j)" for x in ("logn", "power")},
}.items():
    CASES[name] = [*CASES[name], call]


class Watched:
    """Stands for `np` in a case, and notes whether each call of one function reads back."""

    def __init__(self, target, function, waited):
        self._target, self._function, self._waited = target, function, waited

    def __getattr__(self, name):
        found = getattr(self._target, name)
        is_on_the_way = found is self._function or any(found is x for x in (*MODULES, wg.lib))
        return Watched(found, self._function, self._waited) if is_on_the_way else found

    def __call__(self, *args, **kwargs):
        before = wg.stats()["downloads"]
        found = self._target(*args, **kwargs)
        self._waited.append(wg.stats()["downloads"] > before)
        return found


def computed(host):
    """An array as a kernel would leave it: the host knows nothing about its elements."""
    stream_of().constants.clear()  # or it could share a node that an earlier case has read
    x = wg.array(host)
    x._storage.node.host = x._storage.node.facts = None
    return x


def waits_of(name):
    """Whether each valid call of a function, among its cases, waits for the device."""
    waited = []
    for call in CASES[name]:
        used = names_in(compile(call, call, "eval"))
        for dtype in DTYPES:
            given = {k: computed(x) for k, x in samples(dtype).items() if k in used}
            with contextlib.suppress(*REFUSALS):  # many cases are calls that NumPy refuses too
                eval(call, {"np": Watched(wg, FUNCTIONS[name], waited), **given})
    with contextlib.suppress(IndexError):  # that of a case whose result was never read
        wg.synchronize()
    assert waited, f"{name} has no valid case"
    return waited


def measure():
    """The names of the functions that always wait, and of those that sometimes do."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pathlib.Path("text").write_text("1 2 3 4\n")
        numpy.save("array", numpy.ones(2))
        with warnings.catch_warnings(action="ignore"):
            found = {name: waits_of(name) for name in FUNCTIONS if name not in GIVEN_SIZES}
    always = {name for name, waited in found.items() if all(waited)}
    return always, {name for name, waited in found.items() if any(waited)} - always


def main():
    os.environ.update(WGARRAY_FALLBACK="ignore", WGARRAY_PLACEMENT="device")
    text = '"""The NumPy functions that wait for the device. tests/names/waits.py writes this."""\n'
    for title, names in zip(("ALWAYS", "SOMETIMES"), measure()):
        listed = " ".join(f'"{name}",' for name in sorted(names))
        lines = textwrap.indent(textwrap.fill(listed, 96), "    ")
        text += f"\n{title} = {{\n{lines}\n}}  # fmt: skip\n"
    pathlib.Path(waits.__file__).write_text(text)


if __name__ == "__main__":
    main()
