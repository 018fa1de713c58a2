"""scripts/compilers, with a stand-in for a compiler."""

import subprocess
import sys

import pytest
from compilers.running import Outcome, WorkerError, compile_all, read_answers
from compilers.tools import HERE, Launcher

pytestmark = pytest.mark.native_only

# The real worker's loop, around a compiler that does what each shader's text says.
STAND_IN = f"""
import os, sys
sys.path.insert(0, {str(HERE)!r})
import worker
worker.through_wgpu = lambda backend: ("1.0", lambda text: exec(text))
worker.main()
"""
SHADERS = {
    "fine": "open('runs', 'a').write('x')",
    "refused": "raise ValueError('no good')",
    "crashes": "print('last words', flush=True); os._exit(9)",
    "endless": "while True: pass",
    "spills": "print('Spilled SGPRs: 3'); print('Spilled VGPRs: 12')",
}


def test_each_way_to_fail_spoils_only_its_own_shader(tmp_path):
    for name, text in SHADERS.items():
        (tmp_path / name).write_text(text)
    launcher = Launcher([sys.executable, "-c", STAND_IN, "vulkan"])
    version, found = compile_all(launcher, tmp_path / "log", list(SHADERS), 0.3, reuse=True)
    assert version == "1.0"
    assert {name: (x.error, x.spills) for name, x in found.items()} == {
        "fine": ("", 0),
        "refused": ("no good", 0),
        "crashes": ("the compiler crashed\nlast words", 0),
        "endless": ("it took too long", 0),
        "spills": ("", 12),
    }
    (tmp_path / "spills").write_text("1 / 0")
    _, again = compile_all(launcher, tmp_path / "log", ["fine", "spills"], 0.3, reuse=True)
    assert [bool(x.error) for x in again.values()] == [False, True]
    assert (tmp_path / "runs").read_text() == "x"


def test_the_spills_of_intels_best_width_are_read():
    log = [
        '@@ {"version": "Mesa"}',
        '@@ {"starting": "a"}',
        "SIMD8 shader: 7367 instructions. 2 loops. 99 cycles. 106:288 spills:fills, 8 sends",
        "SIMD16 shader: 9000 instructions. 2 loops. 99 cycles. 400:900 spills:fills, 8 sends",
        '@@ {"finished": "a", "error": "", "seconds": 2}',
    ]
    assert read_answers("\r\n".join(log)) == ("Mesa", {"a": Outcome("", 2, 106)})


def test_a_worker_that_cannot_start_is_an_error():
    with pytest.raises(WorkerError, match="no such library"):
        read_answers("no such library\n")


def test_shaders_are_written_and_missing_compilers_are_named(tmp_path):
    def script(*words):
        nowhere = [x for name in ("--node-modules", "--shims") for x in (name, tmp_path / "none")]
        command = [sys.executable, HERE, tmp_path, "--target", "metal", "amd", *nowhere, *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    done = script("--case", "copy-float64")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "lint, metal: 2 of 2" in done.stdout
    assert "naga-msl: skipped, since there is no" in done.stdout
    metal, amd = (next((tmp_path / x).glob("copy-float64.*")) for x in ("metal", "amd"))
    assert "array<u64>" in metal.read_text() and "array<f64>" in amd.read_text()
    assert script("--written", "--compiler", "naga-msl").returncode == 1
    metal.write_text(amd.read_text())
    done = script("--written")
    assert done.returncode == 1 and f"FAILED metal/{metal.name}" in done.stdout
