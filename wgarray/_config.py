"""The WGARRAY_* environment variables. Each is read when it is needed, never at import."""

import os
import re

# WGARRAY_FEATURES may add these features back to the baseline, to imitate other platforms.
OPTIONAL_FEATURES = ("shader-f64", "shader-int64", "immediates", "subgroup")

# The operations of a device that WGARRAY_AVOID may name, each with the route that replaces it.
AVOIDABLE = {
    "f64": "all float64 is emulated in integers",
    "divide-f32": "float32 quotients are checked with fma, or else found in integers",
    "divide-f64": "float64 quotients are checked with fma, or else found in integers",
    "divide-i64": "64-bit integers are divided as pairs of words",
    "sqrt-f64": "float64 roots are checked with fma, or else found in integers",
    "fma-f32": "nothing relies on float32 fma to round once",
    "fma-f64": "nothing relies on float64 fma to round once",
    "compare-f32": "float32 is compared on the bits",
    "compare-f64": "float64 is compared on the bits",
    "zeros-f32": "the sign of a float32 zero is set on the bits",
    "zeros-f64": "the sign of a float64 zero is set on the bits",
    "floor-f32": "float32 is rounded to whole numbers on the bits",
    "floor-f64": "float64 is rounded to whole numbers on the bits",
    "convert-f16": "float16 is converted on the bits",
    "convert-f32": "float32 is converted on the bits",
    "convert-f64": "float64 is converted on the bits",
    "subgroups": "invocations exchange values through workgroup memory",
    "plain-barrier": "the zero that hides results from the compiler takes in a coordinate",
    "refusal": "the device is used even if its results are wrong",
}


def _choice(name: str, valid: tuple[str, ...]) -> str:
    """Return the value of a variable that has a few valid ones. The first is the default."""
    value = os.environ.get(name) or valid[0]
    if value not in valid:
        raise ValueError(f"{name}={value!r} is not valid; use one of: {', '.join(valid)}")
    return value


def device() -> str:
    """Return the index or part of a name that picks the default device, or "" for the best one."""
    return os.environ.get("WGARRAY_DEVICE", "").strip()


def fallback() -> str:
    """Return what a host fallback does: "warn", "ignore" or "error"."""
    return _choice("WGARRAY_FALLBACK", ("warn", "ignore", "error"))


def placement() -> str:
    """Return where work runs: "auto" for wherever it is cheaper, or "device"."""
    return _choice("WGARRAY_PLACEMENT", ("auto", "device"))


def eager() -> bool:
    """Return whether each operation runs at its call."""
    return _choice("WGARRAY_EAGER", ("0", "1")) == "1"


def size_in_bytes(text: str, name: str) -> int:
    """Parse a size such as "2 GiB". An error calls the text `name`."""
    found = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) *(|B|[KMGT]i?B)", text.strip(), re.I | re.A)
    if found is None:
        raise ValueError(
            f"{name}={text!r} is not valid; use a number of bytes, or a number followed by one of: "
            "KB, MB, GB, TB, KiB, MiB, GiB, TiB"
        )
    unit = found[2].upper().removesuffix("B")
    return int(float(found[1]) * (1024 if "I" in unit else 1000) ** " KMGT".index(unit[:1]))


def memory_limit() -> int | None:
    """Return the most bytes that arrays may take on each device, or None for no limit."""
    value = os.environ.get("WGARRAY_MEMORY_LIMIT")
    return size_in_bytes(value, "WGARRAY_MEMORY_LIMIT") if value else None


def baseline() -> frozenset[str] | None:
    """Return the features allowed beside core WebGPU, or None if the adapter is not restricted."""
    value = os.environ.get("WGARRAY_FEATURES") or "native"
    if value == "native":
        return None
    first, *extras = value.split("+")
    if first != "baseline" or not set(extras) <= set(OPTIONAL_FEATURES):
        raise ValueError(
            f"WGARRAY_FEATURES={value!r} is not valid; use native, baseline, or baseline "
            f"followed by any of: {', '.join('+' + name for name in OPTIONAL_FEATURES)}"
        )
    return frozenset(extras)


def avoided() -> list[str]:
    """Return the operations to avoid on every device, even where a probe finds them right."""
    value = os.environ.get("WGARRAY_AVOID")
    words = re.split(r"\s*[+,]\s*", value.strip()) if value else []
    if not set(words) <= set(AVOIDABLE):
        raise ValueError(
            f"WGARRAY_AVOID={value!r} is not valid; use any of these, joined by +: "
            f"{', '.join(AVOIDABLE)}"
        )
    return words
