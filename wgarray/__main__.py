"""`python -m wgarray` lists the adapters, and `python -m wgarray script.py` runs a script."""

import argparse
import os
import sys

from wgarray import __version__, _dtypes, _script
from wgarray._errors import DeviceError
from wgarray._runtime.adapters import all_devices, default_device


def list_adapters() -> None:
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


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m wgarray",
        usage="%(prog)s [--report] [script [arguments]]",
        description="Run a NumPy script on the GPU, unedited. With no script, list the adapters.",
    )
    parser.add_argument(
        "--report",
        action="store_true",
        help="afterwards, say where the time went, and which lines cost most",
    )
    parser.add_argument(
        "script", nargs=argparse.REMAINDER, help="the script, and its own arguments"
    )
    options = parser.parse_args()
    if not options.script:
        if options.report:
            parser.error("--report needs a script")
        list_adapters()
        return
    script, *arguments = options.script
    if not os.path.exists(script):
        parser.error(f"cannot open {script!r}: no such file")
    if options.report:
        from wgarray._verdict.run import run_with_report  # other runs do without its imports

        run_with_report(script, arguments)
    else:
        _script.run(script, arguments)


if __name__ == "__main__":
    main()
