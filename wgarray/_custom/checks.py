"""What both kinds of kernel check before any WGSL of a user's reaches a driver."""

import re
from typing import Any

from wgarray._dtypes import DType, is_real_number
from wgarray._engine.stream import Stream
from wgarray._errors import KernelError

# For f64, these compile without a word and return garbage.
SINGLE_ONLY = (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh", "exp", "exp2", "log", "log2", "pow"),
)
# For 64-bit integers, these can abort the process.
_BIT_FUNCTIONS = (
    *("countLeadingZeros", "countTrailingZeros", "countOneBits", "reverseBits"),
    *("firstLeadingBit", "firstTrailingBit", "extractBits", "insertBits"),
)


def without_comments(text: str) -> str:
    return re.sub(r"//[^\n]*|/\*.*?\*/", "", text, flags=re.S)


def calls(names: tuple[str, ...]) -> re.Pattern[str]:
    """Calls of some builtins, unless the argument is seen to be 32 bits wide."""
    return re.compile(rf"(?<![\w.])({'|'.join(names)})(?=\s*\((?!\s*[fiu]32\s*\())")


def wgsl_type(dtype: DType, stream: Stream) -> str:
    """Narrow dtypes are computed in 32 bits."""
    if not is_real_number(dtype):
        raise TypeError(f"WGSL has no numeric type for {dtype}; convert the arrays with astype")
    if dtype not in stream.device.native_dtypes:
        raise TypeError(
            f"{stream.device.name} has no {dtype} of its own for a custom kernel to use; "
            f"convert the arrays to {dtype.name[:-2]}32"
        )
    return f"{dtype.kind}{8 * max(4, dtype.itemsize)}"


def invalid(origin: tuple[str, int], problem: Any) -> KernelError:
    return KernelError(f'the WGSL given at "{origin[0]}", line {origin[1]} is not valid: {problem}')


def refuse_unsafe_builtins(text: str, origin: tuple[str, int], floats: bool = True) -> None:
    text = without_comments(text)
    rules = [(r"[iu]64|\dl[iu]", _BIT_FUNCTIONS, "u32"), (r"f64|\dlf", SINGLE_ONLY, "f32")]
    for wide, names, narrow in rules[: 1 + floats]:
        found = calls(names).search(text)
        if found and re.search(rf"({wide})\b", text):
            name = found[1]
            raise invalid(origin, f"drivers have no 64-bit {name}; write {name}({narrow}(...))")
