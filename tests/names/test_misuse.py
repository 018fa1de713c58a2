"""Calls with a wrong argument. `misuse.py` makes them all; these are a sample, and past faults."""

import random

import misuse
import numpy
import pytest
from names_table import HERE, Variant, compare

pytestmark = [pytest.mark.usefixtures("allow_fallback"), pytest.mark.native_only]

PARTS = 16  # the table of calls is shared among this many tests

# For each name, the parameters for which wgarray accepts some value that NumPy refuses.
# docs/differences.md allows a few such calls, and any other fails.
LINES = (HERE / "lenient_parameters.txt").read_text().splitlines()
LENIENT = {name: parameters for name, *parameters in map(str.split, LINES)}

AS_ON_NUMPY = [
    "a.ravel({})", "np.exp(a, subok=1)", "np.exp(a, order=v)", "np.sum(a, keepdims=[0])",
    "a.argmax(keepdims='yes')", "a.min(axis=2**62)", "np.zeros(2, dtype=v)", "a.view(None)",
    "np.rot90(a, 3.0)", "np.array_split(a, 2**62)", "np.mgrid[3]", "np.polyfit(None, v, 1)",
    "np.union1d(v, 1j)",
    "np.divide.reduce(p, axis=())", "np.subtract.reduce(p, (), keepdims=True, initial=2)",
    "np.fft.fftn(s, axes=(), out=s * 1j).copy()", "a.argmax(out=(None,))",
    "np.add(a, a, dtype=v)", "a.astype(v)", "a.view(v)", "np.zeros(2, like=[])",
    "np.zeros(2, like=a)", "np.abs(a, signature=None)", "np.fft.ifft(a, norm={})",
    "np.fft.fft(a, norm={})", "np.quantile(a, 0.5, method=v)", "a.ravel(v)",
    "a.reshape(-1, order=v)", "np.unravel_index(3, (2, 2), v)",
    "a.argmax(True)", "a.cumsum(False)", "a.argsort(True)", "np.sum(a, (True,))", "np.zeros({})",
    "a.take(i, True)", "np.concatenate([a, b], True)", "a[:, :1].squeeze(True)",
    "np.add.reduce(a, dtype=v)", "np.matmul(a, s, dtype=v)", "np.fromiter(v, v)",
    "np.array(a, copy='False')", "np.asarray(a, 'int8', copy=0)", "a.T.reshape(-1, copy=0)",
    "np.asarray(a, 'int8', copy=numpy.False_)", "np.array(a, copy=numpy._CopyMode.IF_NEEDED)",
    "np.divide(a, p, out=np.broadcast_to(i[:4], (3, 4)))",
    "np.lib.stride_tricks.as_strided(a, writeable=0).flags.writeable",
]  # fmt: skip


@pytest.mark.parametrize("call", AS_ON_NUMPY)
def test_as_on_numpy(call):
    compare(call, Variant("float32", "dense"))


@pytest.mark.parametrize(
    "call",
    [
        "np.nanvar(n, ddof=v)", "np.var(a, mean=t)", "a.std(mean=1j)", "np.cumsum(a, out=z)",
        "np.random.default_rng(0).random(3, out=0)", "np.random.default_rng().random(3, 'f', 0)",
        "F.conv1d(a, None)", "nn.GRU(4, 2)(None)", "F.binary_cross_entropy_with_logits(a, None)",
        "np.elementwise('x', [0])", "np.tree.unflatten(None, [])", "nn.quantize_model(None)",
    ],
)  # fmt: skip
def test_refused_with_an_ordinary_error(call):
    assert isinstance(misuse.outcome(call, "float32", misuse.wg), TypeError | ValueError)


@pytest.mark.parametrize(
    "part", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, PARTS))]
)
def test_a_sample_has_no_fault_and_no_new_leniency(part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, faults = random.Random(part), []
    for name in list(misuse.CALLS)[part::PARTS]:
        if name.isidentifier() and name not in misuse.WITHOUT_TWINS and not hasattr(numpy, name):
            continue  # NumPy drops a name now and then, and wgarray keeps it
        # Some of the others end the process, in NumPy.
        trials = [x for x in misuse.trials(name) if "2**" not in x.call and "out=z" not in x.call]
        assert trials, f"no call of {name} is valid, so none can be spoilt"
        for trial in rng.sample(trials, min(len(trials), 12)):
            grade, text = misuse.departure(trial, misuse.reference(trial)) or (None, "")
            is_known = trial.parameter in LENIENT.get(name, ())
            if grade == "FAULT" or (grade == "lenient" and not is_known):
                faults.append((grade, trial, text))
    assert not faults
