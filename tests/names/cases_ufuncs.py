"""The elementwise ufuncs and their methods. The accuracy tests check values in depth."""

import numpy
from names_table import LISTED

UFUNCS = {
    name: function
    for name in LISTED
    if isinstance(function := getattr(numpy, name, None), numpy.ufunc) and not function.signature
}

CASES = {
    name: [f"np.{name}({'a' if function.nin == 1 else 'a, p[:1]'})"]
    for name, function in UFUNCS.items()
}

CASES["reciprocal"] = ["np.reciprocal(p)"]  # that of an integer zero depends on the processor
CASES["add"] += [
    "np.add(a, b, out=a, where=m)",
    "np.add(a, b, a)",
    "np.add(a, 1, dtype='float32', casting='unsafe')",
    "np.add(a, b, signature=('f4', 'f4', 'f4'), casting='unsafe')",
    "np.add(a, b, order='F').flags.f_contiguous",
    "np.add(a, 1.5, out=np.zeros((3, 4), 'int8'))",
    "np.add(a, b, out=v)",
    "np.add.reduce(t, (0, 2), keepdims=True, initial=2)",
    "np.add.reduce(a, 0, 'complex64', where=m)",
    "np.add.accumulate(a, 1)",
    "np.add.accumulate(t, (0, 1))",
    "np.add.reduceat(a, [0, 2, 1, 1], 1)",
    "np.add.reduceat(v, i, dtype='complex64')",
    "np.add.reduceat(v, [0, 5])",
    "np.add.reduceat(a, [])",
    "np.add.outer(v, a)",
    "np.add.at(v, i, w)",
    "np.add.at(a, (i, slice(1, 3)), 2)",
    "np.add.at(a, m, 1)",
    "np.add.at(v, [1, 1], 1.5)",
    "np.add.at(v, [0, 7], 1)",
    "np.add.at(v, i)",
]
CASES["divmod"] += ["np.divmod(a, p, out=(b, n))", "np.divmod.reduce(a)", "np.divmod.outer(v, r)"]
CASES["subtract"] += [
    "np.subtract.reduce(a, 1)",
    "np.subtract.reduce(a, 1, initial=3, where=m, keepdims=True)",
    "np.subtract.reduce(a, None)",
    "np.subtract.accumulate(a)",
    "np.subtract.reduceat(v, [0, 3, 1])",
    "np.subtract.at(v, i, w)",
]
CASES["divide"] += ["np.divide.reduce(p)", "np.divide.accumulate(r)", "np.divide.at(r, i, 2)"]
CASES["multiply"] += ["np.multiply.outer(v, w)", "np.multiply.at(v, i, w)"]
CASES["maximum"] += [
    "np.maximum.reduce(n, 1)",
    "np.maximum.accumulate(n, 1)",
    "np.maximum.reduceat(n, [0, 2], axis=1)",
    "np.maximum.at(v, i, w)",
]
CASES["negative"] += ["np.negative.at(v, i)", "np.negative.at(a, 1)", "np.negative.outer(v, w)"]
CASES["logaddexp"] += ["np.logaddexp.reduce(a)", "np.logaddexp.accumulate(v)"]
CASES["logical_or"] += ["np.logical_or.accumulate(a)", "np.logical_or.at(m, (i, i), True)"]
CASES["hypot"] += ["np.hypot.reduce(a)", "np.hypot.accumulate(a)"]
CASES["gcd"] += ["np.gcd.reduce(a)", "np.gcd.accumulate(a)"]
CASES["lcm"] += ["np.lcm.reduce(r)", "np.lcm.reduce(v[:1])"]
CASES["bitwise_xor"] += ["np.bitwise_xor.reduce(v)", "np.bitwise_xor.at(v, i, w)"]
