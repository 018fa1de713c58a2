"""The random programs, with their data as arguments, under each transform."""

import re

import numpy
import pytest
import random_programs
from support import assert_same

import wgarray as wg

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")


def seeds(quick, slow):
    return [pytest.param(n, marks=[pytest.mark.slow] * (n >= quick)) for n in range(quick + slow)]


class Program:
    def __init__(self, seed, **options):
        self.source = "\n".join(random_programs.generate(seed, 16, **options))
        self.calls = [eval(x) for x in re.findall(r"np\.array\(data(\(.*\))\)", self.source)]

    def inputs(self, lane):
        found = {n: random_programs.data(n + 100 * lane, *rest) for n, *rest in self.calls}
        return found | {-1: numpy.zeros(1)}  # so that there is always something to map

    def batch(self):
        return wg.tree.map(lambda *xs: numpy.stack(xs), self.inputs(0), self.inputs(1))

    def __call__(self, inputs, np=wg):
        names = random_programs.namespace(np) | {"data": lambda n, *_: inputs[n]}
        random_programs.execute(self.source, names)
        return [np.asarray(x) for name, x in names.items() if name.startswith("v")]


def stacked(results):
    return [numpy.stack([numpy.asarray(x) for x in xs]) for xs in zip(*results)]


@pytest.mark.parametrize("seed", seeds(6, 14))
def test_jit_and_vmap_give_numpy_s_bits(seed):
    program = Program(seed)
    want, compiled = [program(program.inputs(lane), numpy) for lane in range(2)], wg.jit(program)
    for lane in range(2):
        assert_same(compiled(program.inputs(lane)), want[lane])
    assert_same(wg.vmap(program)(program.batch()), stacked(want))


@pytest.mark.parametrize("seed", seeds(3, 12))
def test_derivatives_agree_in_every_composition(seed):
    """Ties are common here, so finite differences would say nothing."""
    program = Program(seed, dtypes=("float64", "complex128" if seed % 3 == 2 else "float64"))

    def loss(inputs):
        found = [x.real for x in program(inputs) if x.dtype.kind in "fc"]
        return sum((x * wg.arange(x.size).reshape(x.shape)).sum() for x in found) + 0.0

    def mapped(batch):
        return wg.vmap(loss)(batch).sum()

    gradients = [wg.tree.leaves(wg.grad(loss)(program.inputs(lane))) for lane in range(2)]
    direction = program.inputs(2)
    terms = [(g.conj() * v).real.sum() for g, v in zip(gradients[0], direction.values())]
    slope = wg.jvp(loss, (program.inputs(0),), (direction,))[1]
    assert float(slope) == pytest.approx(float(sum(terms)), 1e-9, 1e-6)
    for transformed in (wg.jit(wg.vmap(wg.grad(loss))), wg.grad(mapped)):
        assert_same(wg.tree.leaves(transformed(program.batch())), stacked(gradients), 1e-11)
