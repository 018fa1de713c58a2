"""Views, and joining, repeating and padding."""

import numpy
from numpy.lib import NumpyVersion

# Where NumPy fails on a list only for want of `.shape`, `atleast_1d` makes an array of it.
_SPLITTING = [
    "np.{}(np.atleast_1d(t), 2)",
    "np.{}(np.atleast_1d(t), [1, 3])",
    "np.{}(np.atleast_1d(t), 5)",
    "np.{}(np.atleast_1d(v), i[1:3])",
]
_STACKING = ["np.{}([v, w])", "np.{}((a, m))", "np.{}(t)", "np.{}([z, 1])", "np.{}([a, v])"]
_CASTING = ["np.{}([p, p], dtype='int16', casting='unsafe')", "np.{}([a, b], dtype=bool)"]
_NO_SEQUENCE = ["np.{}([])", "np.{}(x for x in t)"]


def _for(calls, *names):
    return {name: [call.format(name) for call in calls] for name in names}


CASES = {
    **_for(["np.{}(z)", "np.{}(v, a, t)", "np.{}([v, a])"], *(f"atleast_{n}d" for n in (1, 2, 3))),
    **_for(["np.{}(t)", "np.{}(v)", "np.{}(z)"], "fliplr", "flipud"),
    **_for(["np.{}(t)", "np.{}(v)"], "matrix_transpose", "linalg.matrix_transpose"),
    **_for(["np.{}(a)", "np.{}(z)", "np.{}([v, a])"], "real", "imag"),
    **_for(_SPLITTING, "hsplit", "vsplit", "dsplit"),
    **_for(
        [*_SPLITTING, "np.{}(np.atleast_1d(t), [3, -3], -1)", "np.{}(np.ravel(v), 0)"],
        "split",
        "array_split",
    ),
    **_for(_STACKING + _NO_SEQUENCE, "dstack", "column_stack"),
    **_for(_STACKING + _CASTING + _NO_SEQUENCE, "hstack", "vstack", "row_stack"),
    **_for(
        ["np.{}(t)", "np.{}(t, (1, -1, 0))", "np.{}(t, (0, 1))", "np.{}(a, (0, 0))"],
        "transpose",
        "permute_dims",
    ),
    **_for(
        [
            *_STACKING,
            *_CASTING,
            *_NO_SEQUENCE,
            "np.{}([a, v, z], None)",
            "np.{}([v, 1], axis=None)",
            "np.{}([a[:, 1:], a[:, :1]], -1, b)",
            "np.{}([v, w], out=r)",
            "np.{}([a, b], 2)",
        ],
        "concatenate",
        "concat",
    ),
    "stack": [
        *(call.format("stack") for call in _STACKING + _CASTING + _NO_SEQUENCE),
        "np.stack([a, b], -1)",
        "np.stack([a, b], 0, t)",
        "np.stack([a, b], 3)",
    ],
    "unstack": [
        "np.unstack(np.atleast_1d(t), axis=-1)",
        "np.unstack(np.ravel(v))",
        "np.unstack(np.copy(z))",
    ],
    "block": [
        "np.block([[a, b], [s, s]])",
        "np.block([v, 1, z])",
        "np.block([[v], [w]])",
        "np.block([[[a]], [[b]]])",
        "np.block([t, t])",
        "np.block(a)",
        "np.block([[a], b])",
        "np.block([(a, b)])",
        "np.block([[a], []])",
        "np.block([a, s])",
    ],
    "reshape": [
        "np.reshape(a, (2, -1))",
        "np.reshape(t, (4, 6), 'F')",
        "np.reshape(a.T, -1, order='A')",
        "np.reshape(a, 12, copy=True)",
        "np.reshape(a.T, 12, copy=False)",
        "np.reshape(z, (1, 1))",
        "np.reshape(a, (-1, -1))",
        "np.reshape(a, 5)",
    ],
    "ravel": [
        "np.ravel(a)",
        "np.ravel(z)",
        "np.ravel(np.swapaxes(t, 0, 1), 'K')",
        "(np.ravel(a, 'F'), np.ravel(a.T, 'A'))",
        "np.ravel(a, 'Z')",
    ],
    "swapaxes": ["np.swapaxes(t, 0, -1)", "np.swapaxes(a, 0, 2)"],
    "moveaxis": [
        "np.moveaxis(t, 0, -1)",
        "np.moveaxis(t, [0, 1], [2, 0])",
        "np.moveaxis(t, [0, 1], 0)",
        "np.moveaxis(t, 3, 0)",
    ],
    "rollaxis": [
        f"np.rollaxis(np.atleast_1d(t), {axes})" for axes in ("2", "0, 3", "0, -1", "1, 1", "0, 4")
    ],
    "expand_dims": ["np.expand_dims(a, (0, -1))", "np.expand_dims(z, 0)", "np.expand_dims(a, 3)"],
    "squeeze": ["np.squeeze(t[:1, :, :1])", "np.squeeze(a[:1], 0)", "np.squeeze(a, 1)"],
    "broadcast_to": [
        "np.broadcast_to(v, (2, 5))",
        "np.broadcast_to(z, 3).flags.writeable",
        "np.broadcast_to(a, 4)",
    ],
    "broadcast_arrays": [
        "np.broadcast_arrays(a, t, z)",
        "np.broadcast_arrays()",
        "np.broadcast_arrays(a, v)",
    ],
    "flip": ["np.flip(t)", "np.flip(t, (0, -1))", "np.flip(z)", "np.flip(a, 2)"],
    "rot90": [
        "(np.rot90(a), np.rot90(a, 2), np.rot90(a, 4), np.rot90(t, -1, (2, 0)))",
        "np.rot90(v)",
        "np.rot90(a, axes=(0, 0))",
    ],
    "roll": [
        "np.roll(a, 5)",
        "np.roll(t, (1, -2), (0, 2))",
        "np.roll(a, (1, 2), 1)",
        "np.roll(v, i[0])",
        "np.roll(a, 0, 0)",
        "np.roll(z, 1)",
        "np.roll(a, 1, 2)",
        "np.roll(a, [[1]], 0)",
    ],
    "lib.stride_tricks.as_strided": [
        "np.lib.stride_tricks.as_strided(c := np.array(v), (len(v) // 2, 2), c.strides * 2)",
        "np.lib.stride_tricks.as_strided(a, writeable=False).flags.writeable",
        "np.lib.stride_tricks.as_strided(a, (2, 2), (0,))",
    ],
    "lib.stride_tricks.sliding_window_view": [
        "np.lib.stride_tricks.sliding_window_view(a, (2, 3))",
        "np.lib.stride_tricks.sliding_window_view(t, (2, 2), (-1, -1))",
        "np.lib.stride_tricks.sliding_window_view(v, 5, writeable=True).fill(1)",
        "np.lib.stride_tricks.sliding_window_view(v, 2).fill(1)",
        "np.lib.stride_tricks.sliding_window_view(v, 6)",
    ],
    "repeat": [
        "np.repeat(a, 2)",
        "np.repeat(z, 3)",
        "np.repeat(v, i)",
        "np.repeat(a, [2, 0, 1], 0)",
        "np.repeat(a, [2], -1)",
        "np.repeat(v, [1, 2])",
        "np.repeat(z, -1)",
        "np.repeat(v, [1, 1, -1, 1, 1])",
    ],
    "tile": [
        "np.tile(v, 2)",
        "np.tile(a, (2, 1, 2))",
        "np.tile(t, (0, 2))",
        "np.tile(a, 1)",
        "np.tile(z, ())",
        "np.tile(a, -1)",
    ],
    "resize": [
        "np.resize(a, (5, 5))",
        "np.resize(a, 5)",
        "np.resize(z, (2, 0))",
        "np.resize(a, -1)",
    ],
    "append": [
        "np.append(a, v)",
        "np.append(v, 1.5)",
        "np.append([], z)",
        "np.append(a, b, 1)",
        "np.append(a, v, axis=0)",
    ],
    "insert": [
        "np.insert(a, 2, 9)",
        "np.insert(v, -1, w)",
        "np.insert(v, len(v), z)",
        "np.insert(a, 1, v[:3], 1)",
        "np.insert(a, [1], b, axis=1)",
        "np.insert(v, i, w)",
        "np.insert(v, [5, -1, 0, 4], [1, 2, 3, 4])",
        "np.insert(a, slice(0, 4, 2), 7, -1)",
        "np.insert(a, np.ravel(m)[:4], 7, 1)",
        "np.insert(v, [], 1)",
        "np.insert(v, 6, 1)",
        "np.insert(v, [0, 6], 1)",
        "np.insert(v, 1.0, 1)",
        "np.insert(v, [[1]], 1)",
        "np.insert(v, [0, 1], w)",
        "np.insert(a, 0, 1, 2)",
    ],
    "delete": [
        "np.delete(a, 5)",
        "np.delete(a, -1, 1)",
        "np.delete(v, i)",
        "np.delete(v, i[0])",
        "np.delete(a, [3, 0, -1], axis=1)",
        "np.delete(a, slice(None, None, -3))",
        "np.delete(t, slice(1, 3), -1)",
        "np.delete(a, m[0], 1)",
        "np.delete(v, [])",
        "np.delete(v, 5)",
        "np.delete(v, [1.0])",
        "np.delete(v, [True, False])",
    ],
    "trim_zeros": [
        "np.trim_zeros(v)",
        "np.trim_zeros(np.pad(v, 2), 'f')",
        "np.trim_zeros(np.pad(a, 1), 'B')",
        "np.trim_zeros(np.pad(a, 1), axis=-1)",
        "(np.trim_zeros(np.zeros_like(a)), np.trim_zeros(np.zeros_like(v), 'f'))",
        "np.trim_zeros(z)",
        "np.trim_zeros(v, 'x')",
        "np.trim_zeros(v, axis=1)",
    ],
    "pad": [
        "np.pad(a, 1)",
        "np.pad(z, 1)",
        "np.pad(v, (0, 2), constant_values=z)",
        "np.pad(a, ((1, 0), (2, 1)), 'constant', constant_values=((1, 2), (3, 4)))",
        "np.pad(t, {-1: (1, 2), 0: 1})",
        "np.pad(a, (1, 2), 'edge')",
        "np.pad(a, 1, 'empty')[(slice(1, -1),) * np.ndim(a)]",
        "np.pad(a, (2, 9), 'wrap')",
        "np.pad(a, (2, 9), 'reflect')",
        "np.pad(a[:1], (7, 2), 'symmetric')",
        "np.pad(v, (11, 2), 'reflect', reflect_type='odd')",
        "np.pad(v, (3, 12), 'symmetric', reflect_type='odd')",
        "np.pad(a, (2, 4), 'linear_ramp', end_values=(1, 8))",
        "np.pad(a, 1, 'maximum')",
        "np.pad(a, 1, 'minimum', stat_length=(1, 2))",
        "np.pad(a, 1, 'mean', stat_length=2)",
        "np.pad(v, 1, 'median', stat_length=(3, 4))",
        "np.pad(a, 1, lambda row, ends, axis, given: row[:1].fill(given['x'] + axis), x=3)",
        "np.pad(a, -1)",
        "np.pad(a, 1.0)",
        "np.pad(a, (1, 2, 3))",
        "np.pad(a, 1, 'nothing')",
        "np.pad(a, 1, 'edge', constant_values=1)",
        "np.pad(a, 1, 'maximum', stat_length=0)",
    ],
}

if NumpyVersion(numpy.__version__) >= "2.5.0":
    CASES["lib.stride_tricks.as_strided"] += [
        "np.lib.stride_tricks.as_strided(np.array(v), check_bounds=True)"
    ]
