"""Run an unchanged NumPy simulation on the GPU, then train a classifier there."""

import pathlib
import sys
import time

import digits
import numpy

import wgarray

HEAT = pathlib.Path(__file__).with_name("heat.py")
MIN_DISPATCHES = 100  # each part has at least this many steps, and each step must use the device


def simulate(library):
    """Run heat.py with its import line changed. Returns the plate and the seconds taken."""
    script = {}
    exec(HEAT.read_text().replace("import numpy as np", f"import {library} as np"), script)
    start = time.perf_counter()
    plate = numpy.asarray(script["simulate"]())
    return plate, time.perf_counter() - start


def main():
    device = wgarray.zeros(1).device
    print(f"Adapter: {device.name} ({device.backend}, {device.kind})")

    print(f"\n1. {HEAT.name}, with only its import changed")
    (want, host_seconds), (got, seconds) = simulate("numpy"), simulate("wgarray")
    difference = abs(got - want).max()
    matches = difference < 1e-10
    print(f"   NumPy:   mean temperature {want.mean():.12f} in {host_seconds:.2f} s")
    print(f"   wgarray: mean temperature {got.mean():.12f} in {seconds:.2f} s, with compiling")
    print(f"   The largest difference is {difference:.1e}: {'a match' if matches else 'WRONG'}")
    simulating = wgarray.stats()["dispatches"]
    print(f"   The device ran {simulating} dispatches")

    print("\n2. A classifier for handwritten digits, trained with wgarray.grad", flush=True)
    accuracy = digits.train()
    print(f"   Accuracy on held-out images: {accuracy:.1%}")
    counts = wgarray.stats()
    training = counts["dispatches"] - simulating
    print(f"   The device ran {training} dispatches")

    print(
        "\n{dispatches} dispatches of {compiles} shaders, {host_fallbacks} host fallbacks".format(
            **counts
        )
    )
    is_on_device = min(simulating, training) >= MIN_DISPATCHES and not counts["host_fallbacks"]
    return not (matches and accuracy >= 0.95 and is_on_device)


if __name__ == "__main__":
    sys.exit(main())
