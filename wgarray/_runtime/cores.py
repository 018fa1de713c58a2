"""How many cores a GPU has, which WebGPU does not say.

The answer comes from the device's class and never from a clock, so that a device always divides its
sums in the same way. A core is what runs a workgroup: one of NVIDIA's SMs, AMD's compute units,
Intel's Xe cores or Apple's GPU cores. Too many costs a small GPU a few needless splits, and too few
leaves a large one idle, so each figure is from the upper end of its class.
"""

import re

_DISCRETE = {"nvidia|geforce|quadro|tesla": 132, "amd|radeon": 80, "intel": 32}
_OTHER_DISCRETE = 64
_SOFTWARE = 132  # It stands in for a GPU in tests, and so should get the plans of one.
_APPLE = 32
_OTHER_INTEGRATED = 12


def typical_cores(kind: str, name: str, backend: str) -> int:
    """Return the number of cores to plan for, given those attributes of a `Device`."""
    name = name.lower()
    if kind == "software":
        return _SOFTWARE
    if "apple" in name or (backend == "Metal" and not re.search("|".join(_DISCRETE), name)):
        return _APPLE
    if kind == "integrated":
        return _OTHER_INTEGRATED
    return next((n for maker, n in _DISCRETE.items() if re.search(maker, name)), _OTHER_DISCRETE)
