"""The code in the manual runs."""

import pytest
from support import ROOT, run_page

NEEDS_DASK = {"scaling.md"}  # which tests/peers/test_manual.py runs
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [x for x in PAGES if "```python" in x.read_text("utf-8") and x.name not in NEEDS_DASK],
    ids=lambda page: page.name,
)
def test_page(page, tmp_path):
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stderr
