"""`python -m wgarray` lists the adapters."""

import argparse
import sys

from wgarray import __version__, _dtypes
from wgarray._errors import DeviceError
from wgarray._runtime.adapters import all_devices, default_device


def main() -> None:
    argparse.ArgumentParser("python -m wgarray", description="List the GPU adapters.").parse_args()
    try:
        default = default_device()
    except (DeviceError, ValueError) as error:
        sys.exit(str(error))
    print(f"wgarray {__version__}")
    for device in all_devices():
        native = device.native_dtypes
        emulated = [dtype.name for dtype in _dtypes.ALL if dtype not in native]
        print(f"\n{device.index}: {device.name}{' (default)' if device is default else ''}")
        print(f"   adapter:  {device.kind}, {device.backend}, {device.driver}")
        print(f"   native:   {' '.join(dtype.name for dtype in native)}")
        print(f"   emulated: {' '.join(emulated) or 'none'}")


if __name__ == "__main__":
    main()
