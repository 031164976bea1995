"""Runtimes that are not installed. `.ci/prove-install` covers their installation."""

import tomllib

import pytest
from paths import ROOT

from conformance.backends.catalog import BACKENDS, get_backend
from conformance.backends.environments import InstallError
from conformance.backends.releases import PythonReleases


@pytest.mark.parametrize("name", ["tf", "jax", "litert"])
def test_extra_requires_the_pinned_release(name):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    releases = BACKENDS[name].releases
    prefix = f"{releases.package}>={releases.pinned},"
    assert any(each.startswith(prefix) for each in project["optional-dependencies"][releases.extra])
    assert not any(releases.package in each for each in project["dependencies"])


@pytest.mark.slow
def test_offline_error_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setattr(PythonReleases, "is_installed", lambda self: False)
    monkeypatch.setenv("CONFORMANCE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(InstallError, match=r"op-conformance\[litert\]"):
        get_backend("litert-ref")
