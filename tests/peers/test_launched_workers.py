"""The workers of a local Dask cluster under `python -m wgarray`."""

import numpy
from support import run_python

SCRIPT = """
import numpy as np
from distributed import Client

def look():
    import helper
    return np.__name__, np.__version__, helper.numpy.__name__

if __name__ == "__main__":
    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        print(*client.submit(look).result())
"""


def test_dask_s_workers_get_wgarray(tmp_path):
    (tmp_path / "helper.py").write_text("import numpy")
    (tmp_path / "script.py").write_text(SCRIPT)
    done = run_python("-m", "wgarray", str(tmp_path / "script.py"))
    assert done.stdout.split() == ["wgarray", numpy.__version__, "wgarray"], done.stderr
