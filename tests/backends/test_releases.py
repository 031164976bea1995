"""Backends on request, other releases and `bisect`. They install packages into the cache."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from witnesses import assert_witnesses_fail_as_known

from conformance.backends.catalog import ON_REQUEST, get_backend
from conformance.backends.environments import ensure_environment
from conformance.core.errors import ConformanceError

pytestmark = pytest.mark.registry


def test_the_stride_fault_of_tfjs_is_found_shrunk_and_bisected(cli):
    old = ("tfjs-cpu@3.18.0", "tfjs-wasm@3.18.0")
    result = cli(
        "run", "--op", "transform", "--backend", ",".join(old), "--no-known", "--cases", 600
    )
    assert result.status == 1, result.stderr
    found = {
        f["backend"]: f for f in result.new_findings if "input's strides" in str(f["diagnosis"])
    }
    assert found.keys() == set(old)
    for finding in found.values():
        assert math.prod(finding["case"]["inputs"]["x"]["shape"]) <= 6
    case = f"reports/repro/{found[old[0]]['id']}.json"
    bisected = cli("bisect", case, "--backend", old[0], "--since", "3.18.0")
    assert "first good release: 3.20.0" in bisected.stdout


@pytest.mark.parametrize("name", ["tfjs-cpu", "tfjs-wasm"])
def test_tfjs_has_no_new_finding(cli, name):
    result = cli("run", "--backend", name, "--cases", 40)
    assert (result.status, result.new_findings) == (0, [])
    assert result.get_count("transform", name)["passed"] > 5


def test_converted_models_have_no_new_finding(cli):
    result = cli(
        "run", "--backend", "litert-converted", "--op", "pad,resize_bilinear", "--cases", 60
    )
    assert (result.status, result.new_findings) == (0, [])
    assert result.get_count("pad", "litert-converted")["passed"] > 5


@pytest.mark.parametrize("name", ON_REQUEST)
def test_each_witness_shows_its_own_fault(name):
    assert_witnesses_fail_as_known(name)


def test_two_releases_run_side_by_side(cli):
    result = cli("run", "--op", "tile", "--backend", "litert,litert@2.1.6", "--cases", 100)
    versions = result.results["versions"]
    assert versions["litert@2.1.6"] == "2.1.6" != versions["litert"]
    assert result.get_count("tile", "litert@2.1.6")["passed"] > 50


def test_a_release_with_no_wheel_for_this_python_runs_on_an_older_one(cli):
    old = "jax@0.5.1", "stablehlo@0.5.1"
    result = cli("run", "--op", "tile", "--backend", ",".join(old), "--cases", 30)
    assert result.status == 0, result.stderr
    assert all(result.get_count("tile", name)["passed"] > 15 for name in old)


def test_releases_are_listed_for_both_pythons():
    listed = get_backend("tf").releases.list_versions()
    assert listed.index("2.14.1") < listed.index("2.21.0") < listed.index("2.22.1")


def test_what_a_release_lacks_is_unsupported_there(cli):
    ops, old = ("strided_slice", "dynamic_update_slice"), "litert@2.1.6"
    result = cli("run", "--op", ",".join(ops), "--backend", old, "--cases", 300)
    assert not [finding for finding in result.new_findings if finding["kind"] == "error"]
    for op in ops:
        assert "came with 2.2.0" in str(result.get_count(op, old)["unsupported_reasons"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("litert@0.0.77", "cannot be installed"),
        ("tfjs-cpu@3.77.0", "cannot be installed"),
        ("jax@latest", "is not a release number"),
    ],
)
def test_a_release_that_cannot_be_had_exits_2(cli, name, cause):
    result = cli("run", "--backend", name)
    assert result.status == 2
    assert cause in result.stderr.splitlines()[-1]


def test_a_release_whose_python_is_gone_names_its_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("CONFORMANCE_CACHE", str(tmp_path))
    directory = get_backend("litert").releases.get_directory("2.1.6")
    (directory / "bin").mkdir(parents=True)
    (directory / "bin" / "python").symlink_to(tmp_path / "removed")
    with pytest.raises(ConformanceError, match=f"is gone; delete {directory}"):
        get_backend("litert@2.1.6")


def test_an_interrupted_install_leaves_nothing_and_two_at_once_install_once(tmp_path):
    directory, installs = tmp_path / "release", []

    def interrupt_install(partial):
        (partial / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ensure_environment(directory, "release", interrupt_install)
    assert not directory.exists()
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda _: ensure_environment(directory, "release", installs.append), range(4))
        )
    assert (len(installs), list(directory.iterdir())) == (1, [])
