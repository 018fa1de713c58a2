"""The cases, which between them reach every kernel and each variant that a size chooses."""

from wgarray._check.cases import (
    arithmetic,
    draws,
    factorisations,
    fourier,
    functions,
    movement,
    networks,
    products,
    programs,
    reductions,
    sorting,
)

CASES = [
    *arithmetic.CASES,
    *functions.CASES,
    *movement.CASES,
    *reductions.CASES,
    *sorting.CASES,
    *products.CASES,
    *fourier.CASES,
    *factorisations.CASES,
    *networks.CASES,
    *draws.CASES,
    *programs.CASES,
]
