"""The parts of the manual that need Dask or MkDocs."""

from support import ROOT, run_page, run_python


def test_the_code_for_scaling_runs(tmp_path):
    done = run_page(ROOT / "docs" / "scaling.md", tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_site_builds_with_no_broken_link(tmp_path):
    done = run_python("-m", "mkdocs", "build", "-f", ROOT / "mkdocs.yml", "-d", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "set_memory_limit(limit" in (tmp_path / "reference/wgarray/index.html").read_text()
