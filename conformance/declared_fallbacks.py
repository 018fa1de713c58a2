"""A pytest plugin that lets the suite's tests of `eig` and `eigvals` alone use the host."""

import pytest


@pytest.fixture(autouse=True)
def declared_fallbacks(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    name = request.node.name
    if name in ("test_eig", "test_eigvals") or name.endswith((".eig]", ".eigvals]")):
        monkeypatch.setenv("WGARRAY_FALLBACK", "ignore")
