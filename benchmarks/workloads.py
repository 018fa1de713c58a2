"""The timed work. Each function is plain NumPy code, given the array module to use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy


class Workload(NamedTuple):
    name: str
    function: Callable[..., Any]
    shapes: tuple[tuple[int, ...], ...]  # of the inputs, at full size
    dtype: str
    rtol: float  # of the largest element of the answer
    prepare: Callable[[numpy.ndarray], numpy.ndarray] = numpy.asarray  # applied to each input

    def inputs(self, shrink: int) -> list[numpy.ndarray]:
        """Uniform in [0, 1). With `shrink`, axes of 1,024 or more are that many times shorter."""
        rng = numpy.random.default_rng(0)
        shapes = [tuple(n // shrink if n >= 1024 else n for n in shape) for shape in self.shapes]
        return [self.prepare(rng.random(shape, self.dtype)) for shape in shapes]


def stencil(np: Any, u: Any) -> Any:
    return u[1:-1, 1:-1] + 0.1 * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )


def haversine(np: Any, a: Any, b: Any) -> Any:
    squared = np.sin((b - a) / 2) ** 2 + np.cos(a) * np.cos(b) * np.sin((a + b) / 4) ** 2
    return 2 * np.arcsin(np.sqrt(squared))


def softmax(np: Any, a: Any) -> Any:
    e = np.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def nbody(np: Any, p: Any) -> Any:
    r = p[:, None] - p[None]
    return (r * (((r * r).sum(axis=-1) + 1e-3) ** -1.5)[..., None]).sum(axis=1)


def small_operations(np: Any, a: Any) -> Any:
    for _ in range(100):
        a = a * 0.99 + 0.01
    return a


def positive_definite(a: numpy.ndarray) -> numpy.ndarray:
    return a + a.T + len(a) * numpy.eye(len(a))


def eigh(np: Any, a: Any) -> Any:
    """The vectors' signs are free, so they enter the answer through their lengths."""
    values, vectors = np.linalg.eigh(a)
    return values * (vectors * vectors).sum(axis=0)


def svd(np: Any, a: Any) -> Any:
    u, s, vh = np.linalg.svd(a)
    return (u[0] * s) @ vh


MEDIUM, SMALL_SQUARE = (2**24,), (1024, 1024)
LONG, WIDE, SQUARE = (2**26,), (8192, 8192), (4096, 4096)

WORKLOADS = [
    Workload("a + b, float32, 2^26", lambda np, a, b: a + b, (LONG, LONG), "float32", 0),
    Workload("sum, float32, 2^26", lambda np, a: a.sum(), (LONG,), "float32", 1e-5),
    Workload("sum(axis=0), float32, 8192^2", lambda np, a: a.sum(axis=0), (WIDE,), "float32", 1e-5),
    Workload("row softmax, float32, 8192^2", softmax, (WIDE,), "float32", 1e-5),
    Workload("stencil, float64, 4096^2", stencil, (SQUARE,), "float64", 1e-15),
    Workload("haversine, float64, 2^24", haversine, ((2**24,), (2**24,)), "float64", 1e-14),
    Workload("n-body, float64, 4096", nbody, ((4096, 3),), "float64", 1e-12),
    Workload("matmul, float32, 4096^3", lambda np, a, b: a @ b, (SQUARE, SQUARE), "float32", 2e-5),
    Workload("matmul, float64, 4096^3", lambda np, a, b: a @ b, (SQUARE, SQUARE), "float64", 1e-13),
    Workload("transposed copy, float32, 8192^2", lambda np, a: a.T.copy(), (WIDE,), "float32", 0),
    Workload(
        "cumsum, float32, 2^26",
        lambda np, a: a.cumsum(),
        (LONG,),
        "float32",
        1e-3,
        lambda a: a - 0.5,
    ),
    Workload("sort, float32, 2^24", lambda np, a: np.sort(a), (MEDIUM,), "float32", 0),
    Workload(
        "fft, complex64, 2^24",
        lambda np, a: np.fft.fft(a),
        (MEDIUM,),
        "float32",
        1e-5,
        lambda a: (a - 0.5) * (1 + 1j),
    ),
    Workload(
        "solve, float64, 4096",
        lambda np, a, b: np.linalg.solve(a, b),
        (SQUARE, (4096,)),
        "float64",
        1e-8,
    ),
    Workload(
        "cholesky, float64, 4096",
        lambda np, a: np.linalg.cholesky(a),
        (SQUARE,),
        "float64",
        1e-13,
        positive_definite,
    ),
    Workload("eigh, float64, 1024", eigh, (SMALL_SQUARE,), "float64", 1e-11, lambda a: a + a.T),
    Workload("svd, float64, 1024", svd, (SMALL_SQUARE,), "float64", 1e-10),
    Workload("200 operations on 1,024", small_operations, ((1024,),), "float32", 1e-5),
]
