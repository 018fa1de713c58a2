"""The checks that `kernel` and `elementwise` make before a user's WGSL reaches a driver."""

import re

from wgarray._custom.syntax import without_comments
from wgarray._dtypes import DType, is_float, is_real_number, kind_of
from wgarray._engine.stream import Stream
from wgarray._errors import KernelError, with_user_line

# With f64 arguments, these builtins compile with no error and return garbage.
FLOAT32_ONLY = (
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh",
    "asinh", "acosh", "atanh", "exp", "exp2", "log", "log2", "pow",
)  # fmt: skip
# With 64-bit integers, these builtins can abort the process.
_BIT_FUNCTIONS = (
    "countLeadingZeros", "countTrailingZeros", "countOneBits", "reverseBits",
    "firstLeadingBit", "firstTrailingBit", "extractBits", "insertBits",
)  # fmt: skip


def refuse_too_many_bindings(count: int, stream: Stream) -> None:
    """Raise ValueError if a kernel needs more bindings than its device has."""
    if count > (most := stream.target.max_bindings):
        problem = (
            f"the kernel needs {count} bindings for its inputs and outputs, "
            f"but {stream.device.name} can bind {most} arrays in one kernel"
        )
        raise ValueError(with_user_line(problem, "join some of the arrays, or split the kernel"))


def call_pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    """Return a pattern for calls of some builtins, unless the argument is cast to 32 bits."""
    return re.compile(rf"(?<![\w.])({'|'.join(names)})(?=\s*\((?!\s*[fiu]32\s*\())")


def wgsl_type(dtype: DType, stream: Stream) -> str:
    """Return the WGSL type in which to compute a dtype: one of 32 bits, if the dtype is narrower.

    Raise TypeError if the stream's device has no such type of its own.
    """
    if not is_real_number(dtype):
        raise TypeError(f"WGSL has no numeric type for {dtype}; convert the arrays with astype")
    target = stream.target  # a probe may have found the device's float64 wrong
    if dtype.itemsize == 8 and not (target.float64 if is_float(dtype) else target.int64):
        raise TypeError(
            f"{stream.device.name} has no {dtype} of its own for a custom kernel to use; "
            f"convert the arrays to {dtype.name[:-2]}32"
        )
    return f"{kind_of(dtype)}{8 * max(4, dtype.itemsize)}"


def invalid_wgsl(origin: tuple[str, int], problem: str | KernelError) -> KernelError:
    """Return the error for bad WGSL, which names the line where the user gave it."""
    return KernelError(f'the WGSL given at "{origin[0]}", line {origin[1]} is not valid: {problem}')


def refuse_unsafe_builtins(text: str, origin: tuple[str, int], floats: bool = True) -> None:
    """Raise KernelError if WGSL that has 64-bit types calls a builtin that fails on them.

    With `floats` false, only the builtins for integers are checked.
    """
    text = without_comments(text)
    rules = [(r"[iu]64|\dl[iu]", _BIT_FUNCTIONS, "u32"), (r"f64|\dlf", FLOAT32_ONLY, "f32")]
    for wide, names, narrow in rules[: 1 + floats]:
        found = call_pattern(names).search(text)
        if found and re.search(rf"({wide})\b", text):
            name = found[1]
            raise invalid_wgsl(
                origin, f"drivers have no 64-bit {name}; write {name}({narrow}(...))"
            )
