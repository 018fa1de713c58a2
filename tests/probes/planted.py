"""Faults of real drivers, planted by rewriting each shader's WGSL on its way to the compiler."""

import re

NAME = r"(?:\w+|\(?-?[\d.e+-]+l?f\)?|bitcast<\w+>\([^()]*\([^()]*\)\))"  # a variable or a constant


def fault(pattern, replacement, helpers=""):
    """Return a function that rewrites a shader, and adds some functions if it changed anything."""

    def rewrite(text):
        text, count = re.subn(pattern, replacement, text)
        return text + helpers * (count > 0)

    return rewrite


def spoil(kind, pattern, name, body):
    """Pass each float that a pattern computes through `body`, which has its bits as `b`."""
    word = f"u{kind[1:]}"
    helper = f"""fn {name}(x: {kind}) -> {kind} {{
        let b = bitcast<{word}>(x);
        return bitcast<{kind}>({body});
    }}"""
    return fault(rf"= (keep_{kind}\({pattern}\));", rf"= {name}(\1);", helper)


def reciprocal(body):
    """Divide float64 by multiplying with a reciprocal, whose code has `y` and the exact `r`."""
    helper = f"fn planted_inverse(y: f64) -> f64 {{ let r = keep_f64(1.0lf / y); return {body}; }}"
    return fault(
        rf"= keep_f64\(({NAME}) / (.*)\);", r"= keep_f64(\1 * planted_inverse(\2));", helper
    )


def unsigned_zeros(kind):
    top = f"(u{kind[1:]}(1) << {int(kind[1:]) - 1}u)"
    return spoil(kind, rf"{NAME} [-+*] .*", f"plus_{kind}", f"select(b, b ^ b, b == {top})")


def unsigned_floor(kind):
    top = f"(u{kind[1:]}(1) << {int(kind[1:]) - 1}u)"
    return spoil(kind, r"floor\(.*", f"whole_{kind}", f"select(b, b ^ b, b == {top})")


def short(kind, pattern):
    """Lose the last bit of some results."""
    return spoil(kind, pattern, f"short_{kind}", "b >> 1u << 1u")


def fast_math(kind):
    """Turn `a <= b` into `not (a > b)`, which is true for NaN."""
    return fault(rf"= ({NAME}) <= (apart_{kind}\(.*\));", r"= (u32(\1 > \2) ^ params.zero) == 0u;")


def off_by(ulps):
    """Make float32 quotients and roots as poor as WGSL lets them be."""
    is_ordinary = "(b & 0x7fffffffu) - 0x01000000u < 0x7e000000u"
    moved = f"select(b, b + {ulps % 2**32}u, {is_ordinary})"
    return spoil("f32", rf"(?:{NAME} / |sqrt\().*", "estimated", moved)


def sees_parameters(text):
    """Fold x - x to 0, unless the hidden zero takes in more than a parameter."""
    if "group_id.z" in text:
        return text
    return re.sub(r"\((\w+) - apart_(f\d\d)\(\1\)\)", r"(\2())", text)


# Mesa's reciprocal is a positive 0 for NaN, for infinities and wherever it would be subnormal.
mesa_division = reciprocal(
    "select(r, f64(params.zero), (bitcast<u64>(y) << 1u) >= (0x7fdlu << 53u))"
)
rounded_division = reciprocal("r")
single_division = reciprocal("bitcast<f64>(bitcast<u64>(r) >> 29u << 29u)")
wild_division = reciprocal("bitcast<f64>(bitcast<u64>(r) * 0x9e3779b97f4a7c15lu)")
mesa_root = fault(r"keep_f64\(sqrt\((.*)\)\)", r"keep_f64(sqrt(abs(\1)))")
short_root = short("f64", r"sqrt\(.*")
wild_root = spoil("f64", r"sqrt\(.*", "wild", "b * 0x9e3779b97f4a7c15lu")
finite_estimates = spoil(
    "f32", rf"{NAME} / .*", "finite", "select(b, 0x7f7fffffu, (b << 1u) >= 0xff000000u)"
)
short_halves = fault(r"(pack2x16float\(vec2\(\w+, 0.0\)\))", r"(\1 & 0xfffeu)")
no_float64_floor = fault(r"keep_f64\(floor", "keep_f64(missing")
no_float64 = fault(r"fn keep_f64", "fn missing")


def unfused(text):
    """Round the product inside each `fma`."""
    pattern = rf"= fma\(({NAME}), ({NAME}), ({NAME})\);"
    helpers = """fn unfused_f32(x: f32, y: f32, z: f32) -> f32 { return keep_f32(x * y) + z; }"""
    return fault(pattern, r"= unfused_f32(\1, \2, \3);", helpers)(text)


_FUSED = """
fn fused(x: f64, y: f64, z: f64) -> f64 {
    let a = bitcast<f64>((bitcast<u64>(x) + 0x4000000lu) >> 27u << 27u);
    let c = bitcast<f64>((bitcast<u64>(y) + 0x4000000lu) >> 27u << 27u);
    let b = keep_f64(x - a);
    let d = keep_f64(y - c);
    let product = keep_f64(x * y);
    let lost = keep_f64(keep_f64(keep_f64(keep_f64(a * c - product) + a * d) + b * c) + b * d);
    let sum = keep_f64(product + z);
    let share = keep_f64(sum - product);
    let rest = keep_f64(keep_f64(product - keep_f64(sum - share)) + keep_f64(z - share));
    return sum + keep_f64(rest + lost);
}
"""
# These are no faults. They give the checked quotient and root a fused `fma` where there is none.
fused_float32 = fault(r"= fma\((\w+), (\w+), (\w+)\);", r"= f32(f64(\1) * f64(\2) + f64(\3));")
fused_float64 = fault(r"= fma\(", "= fused(", _FUSED)
