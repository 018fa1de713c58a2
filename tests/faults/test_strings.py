"""What users name never reaches a shader."""

import numpy

import wgarray as wg

NAME = "marker */ } fn main() {"


def test_names_and_strings_stay_out_of_wgsl(stream):
    def function(tree, label):
        return wg.einsum("Zq,Zq->", tree[NAME], tree[NAME]) * len(label)

    function.__name__ = function.__qualname__ = NAME
    function.__code__ = function.__code__.replace(co_name=NAME, co_filename=NAME)
    layers = wg.nn.ModuleDict({NAME: wg.nn.Linear(2, 2)})
    x = wg.array(numpy.ones((2, 2), numpy.dtype("f4", metadata={NAME: NAME})))
    stream.plans.clear()
    with wg.profile() as found:
        assert wg.jit(wg.grad(function))({NAME: x}, NAME)[NAME][0, 0] == 2 * len(NAME)
        wg.vmap(layers[NAME])(x)[wg.array([1])].tolist()
    sources = stream.runtime.compiled_shaders()
    assert found.dispatches and not [s for s in sources if "marker" in s or "Zq" in s]
