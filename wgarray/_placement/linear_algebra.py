"""The prices of large products and factorisations in emulated float64, on either side.

BLAS and LAPACK use float64 hardware that such a device lacks, so they may win at any size. Prices
are in microseconds, and depend only on shapes and on the kind of device. A term is one real
multiply-add. Each figure is an estimate, unless its comment says that it was measured.
"""

import math
from typing import NamedTuple

from wgarray._layouts import Shape
from wgarray._placement.work import broadcast_size


class Speeds(NamedTuple):
    """The terms that a kind of device, and the host that usually has it, do in a microsecond."""

    emulated: float  # by emulated arithmetic, on all of the device
    sliced: float  # in a sliced product
    one_core: float  # by emulated arithmetic, in a single workgroup
    host_share: float  # the speed of the host's arithmetic, as a share of that below


# The first figure was measured on an H100, and the others follow from counts of operations.
DISCRETE = Speeds(53_000, 500_000, 270, 1.0)
# A laptop's GPU has a published peak of about 10 ** 12 float32 terms a second: a twentieth as many.
INTEGRATED = Speeds(2_700, 25_000, 150, 0.5)
SOFTWARE = Speeds(1_200, 1_200, 150, 0.5)  # for eight cores, each as fast as one that was measured

# These were measured with NumPy on 16 cores.
BLAS_TERMS = 146_000
LAPACK_TERMS = 64_000
ELEMENT_PRICE = 0.001  # for each element that BLAS reads or writes
MATRIX_PRICE = 0.5  # for each matrix of a stack

EMULATED_SIDE, SLICED_SIDE = 32, 128  # a product takes as long as if it filled whole tiles
SLICING_TERMS = 100  # the further cost of each element of a sliced product
PANEL_TERMS = 256  # the length of the products within a factorisation
SHARED_ROWS = 4096  # a longer column is shared among workgroups


def speeds_of(kind: str) -> Speeds:
    """Return the speeds of a kind of device."""
    return {"discrete": DISCRETE, "software": SOFTWARE}.get(kind, INTEGRATED)


class Prices(NamedTuple):
    """What a call costs on each side, without transfers, and how many elements it makes."""

    host: float
    device: float
    results: int


def product_prices(speeds: Speeds, count: int, m: int, n: int, k: int, is_complex: bool) -> Prices:
    """Price `count` products of (m, k) and (k, n) matrices."""

    def tiled(side: int) -> int:
        return math.ceil(m / side) * math.ceil(n / side) * side**2

    parts = 4 if is_complex else 1
    host = parts * m * n * k / (BLAS_TERMS * speeds.host_share)
    host += (m * k + k * n + m * n) * ELEMENT_PRICE + MATRIX_PRICE
    device = min(
        tiled(EMULATED_SIDE) * k / speeds.emulated,
        tiled(SLICED_SIDE) * (k + SLICING_TERMS) / speeds.sliced,
    )
    return Prices(count * host, count * parts * device, count * m * n)


class Stage(NamedTuple):
    """The costs of one algorithm, for an m by n matrix with n <= m.

    Attributes:
        host_terms: LAPACK's time, as a multiple of that of m * n * n terms.
        host_element: Its further price for each element.
        terms: The device's terms, as a multiple of m * n * n.
        unsliced: The device slices all but the share `unsliced / n` of those.
        serial: The terms for each element that one workgroup must do alone.
        column: The price of the waits between dependent steps, for each of n columns.
    """

    host_terms: float
    host_element: float
    terms: float
    unsliced: float
    serial: float
    column: float


# The host's figures add up to measured times for LU at order 4,096, and for the last two at 1,024.
# The device's come from counts of the kernels' operations.
LU = Stage(1 / 3, 0.01, 1 / 3, 384, 9, 20)
CHOLESKY = Stage(1 / 4, 0.01, 1 / 5, 150, 0, 15)
QR = Stage(2, 0.02, 2, 100, 4, 30)
EIGENVECTORS = Stage(3.7, 0.15, 9, math.inf, 0, 170)
ROTATIONS = Stage(16, 0.25, 14, math.inf, 0, 170)  # the SVD of the triangle that QR leaves


def _stage_prices(
    speeds: Speeds, stage: Stage, count: int, m: int, n: int, parts: int, others: int
) -> tuple[float, float]:
    """Return a stage's prices on the host and on the device, with `others` right-hand sides."""
    cube, further = m * n * n, others * n * n
    host = parts * (stage.host_terms * cube + further) / (LAPACK_TERMS * speeds.host_share)
    host += (m + others) * n * stage.host_element + MATRIX_PRICE
    share, terms = min(1.0, stage.unsliced / n), stage.terms * cube + further
    sliced = speeds.sliced * PANEL_TERMS / (PANEL_TERMS + SLICING_TERMS)
    device = count * terms * (share / speeds.emulated + (1 - share) / sliced)
    device += stage.serial * min(m, SHARED_ROWS) * n / speeds.one_core
    return count * host, parts * device + n * stage.column


class Method(NamedTuple):
    """How a function of `numpy.linalg` is computed. Stages after the first work on a square."""

    stages: tuple[Stage, ...]
    operands: int = 1  # A second one has the right-hand sides.
    inverts: bool = False
    gives_factors: bool = False  # whether the results are as large as the matrices

    def prices(self, speeds: Speeds, shapes: list[Shape], is_complex: bool) -> Prices:
        """Price a call on a stack of matrices and any right-hand sides. Neither may be empty."""
        count, (n, m) = math.prod(shapes[0][:-2]), sorted(shapes[0][-2:])
        parts, others, repeats = 4 if is_complex else 1, n * self.inverts, 1.0
        if self.operands > 1:
            *batch, _, others = shapes[1] if len(shapes[1]) > 1 else (1, 1)
            repeats = broadcast_size(shapes[0][:-2], tuple(batch)) / count
        first, *rest = self.stages
        found = [_stage_prices(speeds, first, count, m, n, parts, others)]
        found += [_stage_prices(speeds, stage, count, n, n, parts, 0) for stage in rest]
        host, device = map(sum, zip(*found))
        results = count * n * (m if self.gives_factors else max(1, others))
        # NumPy factorises a matrix again for each stack of right-hand sides; the device does not.
        return Prices(host * repeats, device, results)


# The other factorisations call these.
METHODS = {
    "solve": Method((LU,), operands=2),
    "inv": Method((LU,), inverts=True),
    "det": Method((LU,)),
    "slogdet": Method((LU,)),
    "cholesky": Method((CHOLESKY,), gives_factors=True),
    "qr": Method((QR,), gives_factors=True),
    "eigh": Method((EIGENVECTORS,), gives_factors=True),
    "eigvalsh": Method((EIGENVECTORS,)),
    "svd": Method((QR, ROTATIONS), gives_factors=True),
    "lstsq": Method((QR, ROTATIONS), operands=2),
}
