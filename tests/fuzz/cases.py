"""Turns a seed into a program and the way to run it.

Compiling shaders takes far longer than running them, so neighbouring seeds form a family. Siblings
draw the same dtypes and operations, but their own data, scalars, indices and offsets, and two sets
of sizes between them. They share most shaders, and meet each other's cached plans.
"""

import math

from .expressions import Chooser
from .running import DERIVATIVES, PLACEMENTS, Case
from .small_steps import SmallStepWriter
from .statements import Writer

DTYPES = (
    "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
    "float16", "float32", "float64", "complex64", "complex128",
)  # fmt: skip
MODES = (*["plain"] * 12, *["jit", "vmap"] * 2, "jit-closure", "jit-vmap", "grad", "jvp")
# Around a tile, a workgroup, four elements for each invocation, and several workgroups.
BOUNDARIES = (32, 32, 64, 256, 256, 1024, 1024, 2048, 4096, 16384)


def _shapes(form, sizes):
    small, other = (sizes.randrange(low, low + 4) for low in (4, 8))
    large = form.one(*BOUNDARIES) + sizes.randrange(-1, 4) if form.chance(0.3) else other
    odd = form.one(0, 1, 1, 1, 2, 2, 3, 3)
    shapes = [(large,), (large,), (large, small), (small, large), (large, large), (small, small)]
    shapes += [(3, small, large), (small, odd, other), (odd, large), (2, 3, 2, small), ()]
    chosen = [form.one(*shapes) for _ in range(3)]
    return [shape if math.prod(shape) < 80_000 else (large,) for shape in chosen]


def generate(seed, family_size=1, length=14, mode=None, dtypes=None, placement="device"):
    """Return a seed's case. Its family draws each option that is None."""
    family, sibling = divmod(seed, family_size)
    placement = placement or Chooser(f"{family} placement").one(*PLACEMENTS)
    form = Chooser(f"{family}")
    drawn = form.one(*MODES) if form.chance(0.94) else form.one(*DERIVATIVES)
    mode, style = mode or drawn, form.one("tame", "tame", "wild")
    if mode in DERIVATIVES:
        style, dtypes = "smooth", ("float64", form.one("float64", "float64", "complex128"))
    dtypes = [form.one(*(dtypes or DTYPES)) for _ in range(form.one(1, 2, 2, 3))]
    shapes = _shapes(form, Chooser(f"{family} sizes {2 * sibling // family_size}"))
    writer = Writer if placement == "device" else SmallStepWriter
    lines = writer(dtypes, shapes, style, mode != "plain").write(family, seed, length)
    fuse, reuse, short_stream = form.chance(0.85), form.chance(0.85), form.chance(0.15)
    return Case(tuple(lines), mode, fuse, reuse, short_stream, placement)
