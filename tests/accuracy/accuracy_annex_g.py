"""Complex functions at infinities and NaN, from C's Annex G and the Array API standard."""

import math

import numpy

# A row is a kind of real part: "0" is either zero, and "x" any other finite value (or any at all
# where there is no "0"). The columns are imaginary parts +0, positive, +inf and NaN. An entry is
# "real,imaginary", or one word for both; "?" marks a free sign, and "*" multiplies the real part
# by the cosine, or the imaginary part by the sine, of the operand's imaginary part.
_TABLES = {
    "sqrt": """
        -inf  0,inf     0,inf      inf         nan,?inf
        x     .         .          inf         nan
        inf   inf,0     inf,0      inf         inf,nan
        nan   nan       nan        inf         nan""",
    "exp": """
        -inf  0         *0         ?0          ?0
        x     .         .          nan         nan
        inf   inf,0     *inf       ?inf,nan    ?inf,nan
        nan   nan,0     nan        nan         nan""",
    "expm1": """
        -inf  -1,0      -1,*0      -1,?0       -1,?0
        x     .         .          nan         nan
        inf   inf,0     *inf       ?inf,nan    ?inf,nan
        nan   nan,0     nan        nan         nan""",
    "log": """
        -inf  inf,pi    inf,pi     inf,3pi/4   inf,nan
        x     .         .          inf,pi/2    nan
        inf   inf,0     inf,0      inf,pi/4    inf,nan
        nan   nan       nan        inf,nan     nan""",
    "sinh": """
        0     .         .          ?0,nan      ?0,nan
        x     .         .          nan         nan
        inf   inf,0     *inf       ?inf,nan    ?inf,nan
        nan   nan,0     nan        nan         nan""",
    "cosh": """
        0     .         .          nan,?0      nan,?0
        x     .         .          nan         nan
        inf   inf,0     *inf       ?inf,nan    inf,nan
        nan   nan,?0    nan        nan         nan""",
    # At (inf, positive), C gives the zero the sign of sin 2y and the Array API makes it positive.
    "tanh": """
        0     .         .          0,nan       0,nan
        x     .         .          nan         nan
        inf   1,0       1,?0       1,?0        1,?0
        nan   nan,0     nan        nan         nan""",
    "arcsinh": """
        x     .         .          inf,pi/2    nan
        inf   inf,0     inf,0      inf,pi/4    inf,nan
        nan   nan,0     nan        ?inf,nan    nan""",
    "arctanh": """
        0     .         .          0,pi/2      0,nan
        x     .         .          0,pi/2      nan
        inf   0,pi/2    0,pi/2     0,pi/2      0,nan
        nan   nan       nan        ?0,pi/2     nan""",
    "arccos": """
        -inf  pi,-inf   pi,-inf    3pi/4,-inf  nan,?inf
        0     .         .          pi/2,-inf   pi/2,nan
        x     .         .          pi/2,-inf   nan
        inf   0,-inf    0,-inf     pi/4,-inf   nan,?inf
        nan   nan       nan        nan,-inf    nan""",
    "arccosh": """
        -inf  inf,pi    inf,pi     inf,3pi/4   inf,nan
        0     .         .          inf,pi/2    nan,?pi/2
        x     .         .          inf,pi/2    nan
        inf   inf,0     inf,0      inf,pi/4    inf,nan
        nan   nan       nan        inf,nan     nan""",
}
_ANGLES = {"pi": math.pi, "pi/2": math.pi / 2, "pi/4": math.pi / 4, "3pi/4": 3 * math.pi / 4}
_ODD = {"sinh", "tanh", "arcsinh", "arctanh"}
_ROTATED = {"sin", "tan", "arcsin", "arctan"}  # f(z) is -i fh(iz)
_LOGARITHMS = {"log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}

FUNCTIONS = sorted({*_TABLES, *_ROTATED, *_LOGARITHMS, "cos", "exp2"})


def _values(word, wave, y):
    size = word.lstrip("?*")
    value = _ANGLES.get(size) or float(size)
    if word[0] == "*":
        value *= wave(abs(y))
    return numpy.array([value, -value] if word[0] == "?" else [value])


def allowed(name, x, y):
    """Return the real parts and the imaginary parts that are right for name(x + iy), not finite."""
    if name in _ROTATED:
        re, im = allowed(name + "h", -y, x)
        return im, -re
    if name in _LOGARITHMS:
        return tuple(part / _LOGARITHMS[name] for part in allowed("log", x, y))
    if name == "cos":
        return allowed("cosh", -y, x)
    if name == "exp2":
        return allowed("exp", x, y * math.log(2))
    rows = {row: entries for row, *entries in map(str.split, _TABLES[name].strip().splitlines())}
    if math.isfinite(x):
        row = "0" if x == 0 and "0" in rows else "x"
    else:
        row = str(x) if str(x) in rows else "inf"
    column = 0 if y == 0 else 1 if math.isfinite(y) else 2 if math.isinf(y) else 3
    words = rows[row][column].split(",")
    re, im = _values(words[0], math.cos, y), _values(words[-1], math.sin, y)
    if math.copysign(1, x) < 0:
        re, im = -re if name in _ODD else re, -im if name == "cosh" else im
    return re, im * math.copysign(1, y)
