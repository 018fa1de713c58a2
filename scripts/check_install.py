"""Install wgarray into a clean environment outside the checkout, and use it there.

    python3 scripts/check_install.py          # from a wheel
    python3 scripts/check_install.py --git    # from the last commit, by a git URL

A short script must then run and pass mypy, and a few cases of `python -m wgarray --check` must
pass. It needs a Vulkan, Metal or DX12 driver.
"""

import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parent.parent
SOURCES = ("pyproject.toml", "README.md", "LICENSE")

JOB = """
import numpy

import wgarray as np
from wgarray import nn


def energy(u: np.ndarray) -> np.ndarray:
    u[1:] += u[:-1]
    return np.asarray((u**2).sum())


assert "site-packages" in np.__file__
assert np.jit(np.grad(energy))(np.array([1.0, 2.0])).tolist() == [8, 6]

x = np.random.default_rng(0).random((50, 4), dtype=np.float32)
host = numpy.asarray(x)
numpy.testing.assert_allclose(np.sort(np.exp(x) @ x.T), numpy.sort(numpy.exp(host) @ host.T), 1e-5)
assert np.linalg.norm(np.fft.ifft(np.fft.fft(x)) - x) < 1e-4

model = nn.Linear(4, 1)
optimizer = nn.optim.SGD(model, lr=0.1)
for _ in range(100):
    loss, grads = np.value_and_grad(lambda m: ((m(x) - 1) ** 2).mean())(model)
    optimizer.step(grads)
assert loss < 0.05
nn.save(model, "model.safetensors")
print("It works on", x.device)
"""


def main() -> None:
    if sys.argv[1:] not in ([], ["--git"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        python = folder / ("env/Scripts/python.exe" if os.name == "nt" else "env/bin/python")

        def run(*arguments: object) -> None:
            subprocess.run([python, "-I", *map(str, arguments)], cwd=folder, check=True)

        subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
        source: object = f"git+{ROOT.as_uri()}"
        if not sys.argv[1:]:  # from a copy, since a stale build folder would get into the wheel
            bytecode = shutil.ignore_patterns("__pycache__")  # which tests may be writing
            shutil.copytree(ROOT / "wgarray", folder / "source/wgarray", ignore=bytecode)
            for file in SOURCES:
                shutil.copy(ROOT / file, folder / "source")
            run("-m", "pip", "wheel", "--quiet", "--no-deps", "./source")
            (source,) = folder.glob("*.whl")
        run("-m", "pip", "install", "--quiet", "--no-compile", source)
        (folder / "job.py").write_text(JOB)
        for placement in "auto", "device":  # the job is small, so only the last tests its shaders
            os.environ["WGARRAY_PLACEMENT"] = placement
            run("job.py")
        # Float64 is emulated here, which needs the package's WGSL files.
        os.environ["WGARRAY_FEATURES"] = "baseline"
        run("-c", "import wgarray as np; assert np.arange(3.0).sum() / 2 == 1.5")
        os.environ["WGARRAY_PLACEMENT"] = "auto"  # the check must force the device by itself
        run("-m", "wgarray", "--check", "divide-float64", "remainder-int64", "user-kernel")
        run("-m", "pip", "install", "--quiet", "--no-compile", "mypy")
        run("-m", "mypy", "--disallow-untyped-defs", "--disallow-untyped-calls", "job.py")


if __name__ == "__main__":
    main()
