"""NumPy behaviours that scripts rely on without saying so.

Each case takes the array module and returns plain Python data, whose repr is compared. A 64-bit
little-endian machine is assumed.
"""

import collections
import copy
import fractions
import io
import json
import math
import numbers
import operator
import pickle
import warnings

NAN, INF = float("nan"), float("inf")


def raised(action, *args, **kwargs):
    """Name the first built-in class of the exception that the call raises."""
    try:
        str(action(*args, **kwargs))
    except Exception as error:
        return next(c.__name__ for c in type(error).__mro__ if c.__module__ == "builtins")
    return "no error"


def warned(action):
    """List the kinds of warning that the call gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        str(action())
    return sorted({w.category.__name__ for w in caught})


def text(a):
    """Spell out the values so that NaN and the sign of zero can be compared."""
    return str(a.tolist())


def typed(a):
    return [str(a.dtype), a.tolist()]


# Views and aliasing


def case_slice_writes_through(np):
    a = np.arange(6)
    b = a[1::2]
    b[0] = 50
    a[5] = 70
    return a.tolist(), b.tolist()


def case_reshape_is_a_view_only_when_it_can_be(np):
    a = np.arange(6).reshape(2, 3)
    a.reshape(3, 2)[0, 1] = 10
    a.T.reshape(6)[0] = 20
    a.ravel()[2] = 30
    a.flatten()[3] = 40
    return a.tolist()


def case_fancy_index_copies(np):
    a = np.arange(4)
    a[[0, 1]][0] = 9
    a[a > 1][:] = 9
    return a.tolist()


def case_split_and_flip_give_views(np):
    a = np.zeros(6, int)
    np.split(a, 3)[1][:] = 1
    np.flip(a)[0] = 2
    np.expand_dims(a, 0).squeeze()[0] = 3
    return a.tolist()


def case_real_and_imag_are_writable(np):
    z = np.zeros(2, complex)
    z.real = [1, 2]
    z.imag[1] = 5
    return text(z)


def case_read_only_views(np):
    a = np.eye(2)
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(4), 2)
    return [
        raised(operator.setitem, v, 0, 1)
        for v in (np.broadcast_to(a, (3, 2, 2)), a.diagonal(), windows)
    ]


def case_writeable_flag(np):
    a = np.arange(3)
    a.flags.writeable = False
    return (
        raised(operator.iadd, a, 1),
        raised(operator.setitem, a[1:], 0, 1),
        a.copy().flags.writeable,
    )


def case_copy_false_refuses_to_copy(np):
    a = np.ones((2, 3))
    return raised(np.asarray, a, dtype=int, copy=False), raised(np.reshape, a.T, -1, copy=False)


def case_base_and_shares_memory(np):
    a = np.arange(8)
    return (
        a.base is None,
        a[1:][1:].base is a,
        np.shares_memory(a[::2], a[1::2]),
        np.shares_memory(a, a[3:]),
    )


def case_view_outlives_its_owner(np):
    tail = np.arange(1000)[-2:]
    others = [np.zeros(1000, int) for _ in range(4)]
    return tail.tolist(), len(others)


def case_as_strided(np):
    a = np.arange(6, dtype=np.int16)
    return np.lib.stride_tricks.as_strided(a, (3, 2), (2 * a.itemsize, a.itemsize)).tolist()


def case_frombuffer_aliases_host_memory(np):
    raw = bytearray(3)
    a = np.frombuffer(raw, np.uint8)
    a[0], raw[2] = 7, 9
    return list(raw), a.tolist()


# In-place operations


def case_overlapping_shift(np):
    a = np.arange(100_000)
    a[1:] = a[:-1]
    return a[:3].tolist(), int(a.sum())


def case_overlapping_add(np):
    a = np.ones(100_000, int)
    a[1:] += a[:-1]
    return int(a.max()), int(a.sum())


def case_subtract_own_row(np):
    a = np.arange(1, 7).reshape(3, 2)
    a -= a[0]
    return a.tolist()


def case_reverse_in_place(np):
    a = np.arange(5)
    a[:] = a[::-1]
    return a.tolist()


def case_in_place_keeps_object_and_dtype(np):
    a = alias = np.ones(2, np.float32)
    a += np.array([0.5, 0.25])
    return a is alias, typed(alias)


def case_in_place_refuses_unsafe_cast_or_growth(np):
    a = np.arange(3)
    return (
        raised(operator.iadd, a, 0.5),
        raised(operator.itruediv, a, 2),
        raised(operator.iadd, a, np.ones((2, 3), int)),
    )


def case_matmul_into_its_own_input(np):
    a = np.array([[1.0, 2], [3, 4]])
    a @= a
    return a.tolist()


# Scalars


def case_indexed_scalar_is_a_snapshot(np):
    a = np.array([2.0, 4.0])
    first = a[0]
    a /= first
    second = a[1]
    second += 10
    return float(first), float(second), a.tolist()


def case_zero_dim_array_is_mutable(np):
    a = np.arange(3)
    cell = a[1, ...]
    cell += 10
    return (
        a.tolist(),
        isinstance(cell, np.ndarray),
        isinstance(cell[()], np.ndarray),
        raised(len, cell),
    )


def case_scalars_hash_like_python_numbers(np):
    a = np.array([1, 2, 2])
    return (
        len(set(a)),
        {2: "two"}[a[1]],
        {1.5: "x"}[a[:2].mean()],
        collections.Counter(a)[2],
        raised(hash, a),
    )


def case_scalar_classes(np):
    f, i = np.ones(2).sum(), np.arange(2)[1]
    return (
        isinstance(i, int),
        isinstance(i, numbers.Integral),
        np.isscalar(f),
        isinstance(f, np.ndarray),
    )


def case_scalar_is_a_float_and_a_numpy_scalar(np):
    f, i = np.ones(2).sum(), np.arange(2)[1]
    return (
        isinstance(f, float),
        isinstance(f, np.floating),
        isinstance(i, np.integer),
        type(f) is np.float64,
        json.dumps({"x": f}),
        str(fractions.Fraction(f)),
    )


def case_float_is_not_an_index(np):
    a = np.arange(3)
    return (
        raised(range, a.mean()),
        raised(a.__getitem__, 1.0),
        raised(a.__getitem__, np.ones(1)),
        raised(np.zeros, 2.0),
    )


def case_scalars_in_standard_library(np):
    x = np.array([2.0, 3.0]).mean()
    return math.floor(x), round(x), float(round(x / 3, 2)), x.is_integer(), hex(np.arange(20).max())


def case_python_builtins_on_arrays(np):
    a = np.array([3, 1, 2])
    return (
        int(sum(a)),
        int(max(a)),
        [int(v) for v in sorted(a)],
        [int(v) for v in reversed(a)],
        2 in a,
        5 in a,
    )


def case_predicates_return_python_values(np):
    a = np.ones(2)
    return (
        np.allclose(a, a) is True,
        np.array_equal(a, [1, 1]) is True,
        a.all() is True,
        type(a.size) is int,
    )


def case_item_and_tolist(np):
    a = np.array([[0.1, 2]], np.float32)
    return (
        a.item(0),
        a.item(0, 1),
        raised(a.item),
        np.array(3).tolist(),
        type(a.tolist()[0][0]).__name__,
    )


def case_scalar_from_shape_arithmetic(np):
    a = np.zeros((2, 3, 4))
    return a.reshape(np.prod(a.shape[:2]), -1).shape, np.ones(np.array(a.shape) // 2).shape


# Types and promotion


def case_default_dtypes(np):
    made = (
        np.array([1]),
        np.array([1.0]),
        np.array([1j]),
        np.array([]),
        np.zeros(1),
        np.full(1, 7),
        np.array([2**63]),
    )
    return [str(a.dtype) for a in made]


def case_numpy_scalars_are_strong(np):
    f = np.ones(1, np.float32)
    return [
        str(a.dtype)
        for a in (
            f * np.float64(2),
            f / np.sqrt(2),
            f / math.sqrt(2),
            f + np.array(1),
            f - f.mean(),
        )
    ]


def case_mixed_kind_promotion(np):
    pairs = ["i4 f4", "i2 f4", "u1 i1", "u4 i4", "u8 i8", "i1 f2", "f8 c8", "? i1"]
    return [str((np.ones(1, p.split()[0]) + np.ones(1, p.split()[1])).dtype) for p in pairs]


def case_reductions_widen_small_integers(np):
    a = np.full(3, 200, np.uint8)
    return (
        typed(a.sum()),
        typed(a.cumsum()),
        typed(a.mean()),
        typed(a.max()),
        typed(a.sum(dtype=np.uint8)),
        typed(a @ a),
    )


def case_float_functions_of_integers(np):
    return [str(np.sqrt(np.ones(1, t)).dtype) for t in ("u1", "i2", "i4")], str(
        np.floor(np.arange(2)).dtype
    )


def case_dtype_spellings(np):
    d = np.zeros(1, "float32").dtype
    return (
        d == np.float32,
        d == "f4",
        d == float,
        d.kind,
        d.itemsize,
        d.name,
        float(d.type(1.5)),
        np.issubdtype(d, np.floating),
        float(np.finfo(d).eps),
        np.iinfo(np.int64).max,
    )


def case_assignment_truncates_floats(np):
    a = np.zeros(3, int)
    a[:2] = np.array([1.9, -1.9])
    a[2] = 2.7
    return a.tolist(), np.full_like(a, 0.5).tolist(), raised(operator.setitem, a, 0, NAN)


def case_half_precision(np):
    with np.errstate(over="ignore"):
        h = np.array([0.1, 2049, 70000, 6e-8]).astype(np.float16)
    return typed(h), float(np.ones(5000, np.float16).mean())


def case_dropping_imaginary_part_warns(np):
    return warned(lambda: np.array([1 + 2j]).astype(float))


# Integer arithmetic


def case_narrow_intermediates_wrap(np):
    a = np.array([200], np.uint8)
    return ((a + a) // 2).tolist(), (a + a > 150).tolist(), ((a << 1) >> 1).tolist()


def case_int64_is_exact(np):
    a = np.array([2**53 + 1, 2**62 + 3])
    return (
        (a + 2).tolist(),
        (a // 3).tolist(),
        (a % 1_000_003).tolist(),
        int(a.sum()),
        (np.array([3]) ** 39).tolist(),
    )


def case_integer_division_by_zero(np):
    a = np.array([7, 0, -7])
    with np.errstate(all="ignore"):
        return (a // 0).tolist(), (a % 0).tolist(), text(a / 0)


def case_negative_floor_division_and_modulo(np):
    a, b = np.array([7, -7, 7, -7]), np.array([2, 2, -2, -2])
    return (
        (a // b).tolist(),
        (a % b).tolist(),
        np.fmod(a, b).tolist(),
        [x.tolist() for x in divmod(a * 0.5, b)],
    )


def case_shifts_past_the_width(np):
    n = np.array([1, 31, 32, 40], np.int32)
    return (np.int32(1) << n).tolist(), (np.int32(-8) >> n).tolist()


def case_signed_against_unsigned_comparison(np):
    u, i = np.array([2**63, 2**53 + 1], np.uint64), np.array([-1, 2**53])
    return (u > i).tolist(), (u == i).tolist()


# Floating point


def case_arithmetic_is_not_rearranged(np):
    big, x = np.array([1e8], np.float32), np.array([1 + 2.0**-30])
    return ((big + 1) - big).tolist(), (x * x - (1 + 2.0**-29)).tolist()


def case_float32_division_is_correctly_rounded(np):
    a = np.arange(1, 2000, dtype=np.float32)
    return (
        bool((a / a == 1).all()),
        bool((a * 49 / 49 == a).all()),
        bool((np.sqrt(a * a) == a).all()),
    )


def case_subnormals_survive(np):
    a = np.array([1e-38], np.float32) / 64
    return a.tolist(), (a > 0).tolist(), np.nextafter(np.zeros(1), 1).tolist()


def case_signed_zero(np):
    z = -np.zeros(1)
    with np.errstate(divide="ignore"):
        return (
            text(z),
            text(1 / z),
            np.signbit(z).tolist(),
            text(np.ceil(np.array([-0.5]))),
            (z == 0).tolist(),
        )


def case_negative_base_with_whole_exponent(np):
    a = np.array([-2, -3], np.float32)
    return (
        (a**2).tolist(),
        np.round(a ** np.array([3, 2], np.float32), 3).tolist(),
        np.round(np.cbrt(a**3)).tolist(),
    )


def case_large_and_small_arguments(np):
    f = lambda v: np.array([v], np.float32)
    results = (
        np.tanh(f(200)),
        np.sin(f(1e6)),
        np.expm1(f(1e-10)),
        np.log1p(f(1e-10)),
        np.hypot(f(3e30), f(4e30)),
    )
    return [f"{r[0]:.3e}" for r in results]


def case_float_floor_division(np):
    a = np.array([1.0, 6.0])
    return (a // 0.1).tolist(), (a % 0.1).tolist(), (np.array([1e18]) % 7).tolist()


def case_long_float32_sum_stays_accurate(np):
    return round(float(np.full(3_000_000, 0.1, np.float32).sum()) / 10)


def case_arange_and_linspace_endpoints(np):
    return (
        len(np.arange(1, 1.3, 0.1)),
        float(np.linspace(0, 0.7, 50)[-1]),
        np.linspace(0, 9, 5, dtype=int).tolist(),
    )


def case_division_warns(np):
    return (
        warned(lambda: np.ones(1) / 0),
        warned(lambda: np.log(-np.ones(1))),
        warned(lambda: np.ones(1) / 2),
    )


def case_errstate_raise(np):
    with np.errstate(all="raise"):
        return raised(operator.truediv, np.ones(1), 0), raised(np.exp, np.array([1000.0]))


def case_complex_branch_cut_and_order(np):
    z = np.array([complex(-4, 0.0), complex(-4, -0.0)])
    return (
        np.sqrt(z).imag.tolist(),
        text(np.sort(np.array([2, 1 + 3j, 1 - 1j]))),
        str(abs(z.astype("c8")).dtype),
    )


# Indexing


def case_out_of_range_index_array(np):
    a, bad = np.arange(3), np.array([0, 1]) * 3
    return raised(a.__getitem__, bad), raised(np.take, a, bad), raised(np.add.at, a, bad, 1)


def case_index_error_comes_from_the_line_at_fault(np):
    try:
        np.arange(3)[np.arange(2) + 2]
    except IndexError:
        return "caught"
    return "missed"


def case_failed_assignment_writes_nothing(np):
    a = np.zeros(3, int)
    return raised(operator.setitem, a, np.array([0, 7]), 1), a.tolist()


def case_negative_indices_and_take_modes(np):
    a = np.arange(4) * 10
    return (
        a[np.array([-1, -4])].tolist(),
        a.take([5, -1], mode="wrap").tolist(),
        a.take([5, -1], mode="clip").tolist(),
    )


def case_duplicate_increment_counts_once(np):
    a, b = np.zeros(2), np.zeros(2)
    a[[0, 0, 1]] += 1
    np.add.at(b, [0, 0, 1], 1)
    return a.tolist(), b.tolist()


def case_separated_advanced_indices_move_to_front(np):
    a = np.zeros((2, 3, 4, 5))
    return (
        a[:, [0], [1]].shape,
        a[[0], :, [1]].shape,
        a[0, :, [1, 2]].shape,
        a[:, [0], None, [1]].shape,
    )


def case_boolean_index_forms(np):
    a = np.arange(6).reshape(2, 3)
    return (
        a.T[a.T > 0].tolist(),
        a[:, [True, False, True]].tolist(),
        a[True].shape,
        a[False].shape,
        a[[]].shape,
    )


def case_mask_assignment(np):
    a = np.arange(5)
    a[a % 2 == 0] = [7, 8, 9]
    return (
        a.tolist(),
        raised(operator.setitem, a, a > 5, [1, 2]),
        raised(a.__getitem__, np.ones(4, bool)),
    )


def case_assignment_drops_leading_ones(np):
    a = np.zeros((2, 2))
    a[0] = np.ones((1, 1, 2))
    return a.tolist()


def case_flat_and_put(np):
    a = np.zeros((2, 3), int)
    a.T.flat[1:3] = [5, 6]
    np.put(a, [-1], 9)
    return a.tolist(), int(a.flat[3])


# Memory layout


def case_fortran_order(np):
    a = np.arange(6).reshape(2, 3, order="F")
    return a.tolist(), a.ravel("F").tolist(), a.ravel("K").tolist(), a.strides, a.flags.f_contiguous


def case_layout_is_inherited(np):
    t = np.ones((2, 3)).T
    return [
        r.flags["F_CONTIGUOUS"]
        for r in (t + 1, np.zeros_like(t), t.astype("f4"), np.copy(t), t.copy())
    ]


def case_strides_are_in_bytes(np):
    a = np.zeros((3, 4), np.int16)
    return (
        a.strides,
        a[::-1, ::2].strides,
        np.broadcast_to(a[0], (2, 4)).strides,
        a.nbytes,
        np.ones(5, bool).nbytes,
    )


def case_bytes_and_byte_order(np):
    a = np.array([[1, 2], [3, 4]], np.uint16)
    return (
        a.T.tobytes().hex(),
        a.astype(">u2").tobytes().hex(),
        (np.frombuffer(b"\x01\x00", ">u2") + 1).tolist(),
    )


def case_buffer_protocol(np):
    sink = io.BytesIO()
    sink.write(np.arange(3, dtype=np.uint8))
    return sink.getvalue().hex(), memoryview(np.zeros((2, 3))).shape


def case_many_dimensions(np):
    a = np.arange(2**12).reshape((2,) * 12 + (1,) * 8)
    return (a.T + a.T).ravel()[:3].tolist(), a.sum(axis=tuple(range(1, 20))).tolist()


# Ufuncs and reductions


def case_out_returns_its_argument(np):
    a = np.zeros((2, 2))
    column = a[:, 1]
    return np.add([1, 2], 3, out=column) is column, np.negative(a[1], a[0]).shape, text(a)


def case_ufunc_dtype_sets_the_working_type(np):
    a = np.array([200], np.uint8)
    return typed(np.add(a, a, dtype=np.int32)), typed(np.add(a, a, out=np.zeros(1, np.int32)))


def case_ufunc_methods(np):
    a = np.array([3, 1, 4, 1])
    return (
        int(np.subtract.reduce(a)),
        np.maximum.accumulate(a).tolist(),
        np.multiply.outer(a[:2], a[2:]).tolist(),
        np.add.reduceat(a, [0, 2, 2, 1]).tolist(),
        int(np.gcd.reduce(a * 6)),
        np.add.identity,
        np.add.nin,
    )


def case_ties_go_to_the_first(np):
    a = np.arange(100_000) % 7
    return (
        int(a.argmax()),
        int(a.argmin()),
        int((a > 9).argmax()),
        np.argsort(a, kind="stable")[:3].tolist(),
    )


def case_bad_axis_and_shape(np):
    a = np.ones((2, 3))
    return (
        raised(a.sum, axis=2),
        raised(operator.add, a, np.ones(2)),
        raised(a.reshape, 4, -1),
        raised(operator.matmul, a, a),
        raised(np.concatenate, [a, a.T]),
    )


def case_vectorize_and_apply_along_axis(np):
    a = np.array([[1, -2], [3, 4]])
    return np.vectorize(lambda v: v if v > 0 else 0)(a).tolist(), np.apply_along_axis(
        sorted, 0, -a
    ).tolist()


# NaN and empty arrays


def case_nan_sorts_last(np):
    a = np.array([2, NAN, -INF, -NAN, INF, 0])
    return (
        text(np.sort(a)),
        np.argsort(a, kind="stable").tolist(),
        int(np.searchsorted(np.sort(a), NAN)),
    )


def case_unique_merges_nans_and_zeros(np):
    values, counts = np.unique(np.array([NAN, 0.0, -0.0, NAN, 1]), return_counts=True)
    return text(abs(values)), counts.tolist(), np.isin(np.array([NAN]), [NAN]).tolist()


def case_all_nan_input(np):
    a = np.full(2, NAN)
    return float(np.nansum(a)), raised(np.nanargmax, a), np.array_equal(a, a, equal_nan=True)


def case_empty_reductions(np):
    e = np.zeros((0, 2))
    return (
        e.sum(0).tolist(),
        float(e.prod()),
        bool(e.all()),
        e.max(1).shape,
        raised(e.max),
        raised(e.argmin),
        float(e.max(initial=-1)),
    )


def case_empty_arrays_flow_through(np):
    e = np.ones((0, 2))
    return (
        (e.T @ e).tolist(),
        np.vstack([e, [1, 2]]).tolist(),
        np.unique(e).shape,
        typed(np.append([], 1)),
        repr(e),
    )


# Building arrays


def case_ragged_input_raises(np):
    return raised(np.array, [[1], [1, 2]]), raised(np.array, [np.ones(1), np.ones(2)])


def case_index_tricks(np):
    return (
        np.r_[1:3, 9, 0:1:3j].tolist(),
        np.c_[[1, 2], [3, 4]].tolist(),
        np.mgrid[:2, :3].shape,
        list(np.ndindex(1, 2)),
    )


def case_strings_as_labels(np):
    names, codes = np.unique(np.array(["b", "a", "b"]), return_inverse=True)
    return (
        names[codes].tolist(),
        np.arange(3)[names[codes] == "b"].tolist(),
        np.where(codes > 0, "y", "n").tolist(),
    )


def case_dates(np):
    days = np.datetime64("2024-02-28") + np.arange(3)
    return days.astype(str).tolist(), (np.diff(days) / np.timedelta64(1, "h")).tolist()


def case_object_arrays(np):
    return (np.arange(2, 4).astype(object) ** 70).tolist(), str(np.array([1, None]).dtype)


def case_masked_arrays(np):
    m = np.ma.masked_invalid(np.array([1, NAN, 3]))
    return float(m.mean()), (m + np.ones(3)).filled(0).tolist(), (np.ones(3) + m).tolist()


def case_subclass_through_view(np):
    class Tagged(np.ndarray):
        pass

    a = np.arange(3).view(Tagged)
    return type(a[1:] + 1).__name__, type(np.asarray(a)).__name__


def case_foreign_operand_can_take_over(np):
    class Unit:
        __array_ufunc__ = None

        def __rmul__(self, other):
            return "unit"

    return np.ones(2) * Unit()


# Library conventions


def case_histogram_edges(np):
    counts, edges = np.histogram(np.array([0, 1, 2, 3, 4]), bins=2)
    return (
        typed(counts),
        edges.tolist(),
        np.digitize([0, 2, 4], edges).tolist(),
        raised(np.bincount, np.array([-1])),
    )


def case_linear_algebra_failures_raise(np):
    outcomes = []
    for action in (np.linalg.inv, np.linalg.cholesky, lambda m: np.linalg.solve(m, np.ones(2))):
        try:
            outcomes.append(text(action(np.ones((2, 2)))))
        except np.linalg.LinAlgError:
            outcomes.append("LinAlgError")
    return outcomes


def case_solve_pivots(np):
    return np.linalg.solve([[0, 2], [4, 0]], [2, 8]).tolist(), round(
        float(np.linalg.det([[0, 2], [4, 0]])), 9
    )


def case_fft_of_prime_length(np):
    f = np.fft.rfft(np.arange(7))
    return (
        np.round(abs(f), 9).tolist(),
        np.fft.irfft(f).shape,
        str(np.fft.fft(np.ones(3, "f4")).dtype),
    )


def case_testing_utilities(np):
    a = np.arange(3.0)
    return raised(np.testing.assert_allclose, a, [0, 1, 2]), raised(
        np.testing.assert_array_equal, a, a + 1
    )


# Printing and saving


def case_long_arrays_are_abridged(np):
    return str(np.arange(5000)), repr(np.arange(5000))


def case_scalar_printing(np):
    a = np.array([0.1, 2], np.float32)
    return str(a[0]), repr(a[0]), str([a.argmax()]), str(a.any())


def case_print_options(np):
    with np.printoptions(precision=2, suppress=True):
        return str(np.array([1e-9, 3.14159]))


def case_pickle_and_deepcopy(np):
    a = np.arange(6, dtype=np.int16).reshape(2, 3)
    clones = [pickle.loads(pickle.dumps(a[:, ::2])), copy.deepcopy({"a": a})["a"], copy.copy(a)]
    a[:] = 0
    return [typed(c) for c in clones], [isinstance(c, np.ndarray) for c in clones]


# Random streams


def case_seeded_generator(np):
    rng = np.random.default_rng(42)
    return (
        rng.random(2).tolist(),
        rng.integers(0, 100, 3).tolist(),
        np.round(rng.normal(size=2), 10).tolist(),
    )


def case_seeded_legacy_functions(np):
    np.random.seed(0)
    return (
        np.random.rand(2).tolist(),
        np.round(np.random.randn(2), 10).tolist(),
        int(np.random.RandomState(1).randint(99)),
    )


def case_shuffle_and_choice(np):
    rng, a = np.random.default_rng(7), np.arange(8).reshape(4, 2)
    rng.shuffle(a)
    return (
        a.tolist(),
        rng.choice(5, 3, replace=False).tolist(),
        rng.choice(np.arange(3), 4, p=np.array([1, 1, 2]) / 4).tolist(),
    )


def case_generator_state_can_be_restored(np):
    rng = np.random.default_rng(4)
    state = rng.bit_generator.state
    first = rng.random(3).tolist()
    rng.bit_generator.state = state
    return rng.random(3).tolist() == first, type(rng.random()).__name__
