"""The test files that are run, as paths inside the `numpy` package."""

_NAMES = {
    "_core": "einsum function_base indexing multiarray numeric shape_base ufunc umath",
    "fft": "helper pocketfft",
    "lib": "arraypad arraysetops function_base histograms index_tricks nanfunctions polynomial "
    "shape_base stride_tricks twodim_base type_check",
    "linalg": "linalg",
}
FILES = [f"{part}/tests/test_{name}.py" for part in _NAMES for name in _NAMES[part].split()]


def short_name(file: str) -> str:
    """Return a file's name in journals and rules, such as `core_einsum`."""
    return file.replace("/tests/test_", "_").removesuffix(".py").strip("_").replace("/", "_")
