"""No known finding, finding id or baseline lets one fault pass for another."""

import json
import re

import pytest
from paths import ROOT
from user_kernels import SMALL_CASES, make_pad_source, write_kernels

from conformance.known import SHIPPED, count_causes, load_known, read_known

RUN = ("run", "--impl", "k.py", "--cases", 400, "--jobs", 1)
RUN_WITH_KNOWN = (*RUN, "--known", "known.toml")
RETURNS_ZEROS = "return np.zeros_like(right())\n"
XORS_INT16 = "if x.dtype == np.int16: return right() ^ np.int16(1)\n"


def make_sporadic_fault(modulus, statement="y.flat[0] = not y.flat[0]; return y"):
    """A fault in one of `modulus` cases, which no feature of a case predicts."""
    return (
        "import zlib; y = right()\n"
        f"if y.size and zlib.crc32(x.tobytes() + bytes(y.size % 251)) % {modulus} == 0:\n"
        f"    {statement}\n"
    )


@pytest.fixture
def set_kernel(tmp_path):
    return lambda body: write_kernels(tmp_path, {"k.py": make_pad_source(body, limits=SMALL_CASES)})


def get_count(result):
    return result.get_count("pad", "k.py")


@pytest.mark.parametrize(
    "statement", ["y.flat[0] = not y.flat[0]; return y", "raise RuntimeError('no scratch buffer')"]
)
def test_a_fault_without_model_or_bound_is_pinned(cli, tmp_path, set_kernel, statement):
    set_kernel(make_sporadic_fault(8, statement))
    first = cli(*RUN)
    ids = [finding["id"] for finding in first.new_findings]
    failure_count = get_count(first)["failed"]
    added = cli("known", "add", *ids, "--cases", 400)
    assert added.status == 0 and "pins these exact cases" in added.stdout
    assert all(entry.pinned for entry in read_known(tmp_path / "known.toml"))
    excused = cli(*RUN_WITH_KNOWN)
    assert (excused.status, get_count(excused)["known"]) == (0, failure_count)

    set_kernel(make_sporadic_fault(2, statement))
    grown = cli(*RUN_WITH_KNOWN)
    assert (grown.status, get_count(grown)["known"]) == (1, failure_count)

    set_kernel(make_sporadic_fault(8, "return np.zeros_like(y)"))
    assert cli(*RUN_WITH_KNOWN).status == 1


def test_a_fault_with_varying_output_is_refused(cli, tmp_path, set_kernel):
    statement = "return np.frombuffer(os.urandom(y.nbytes), y.dtype).reshape(y.shape)"
    set_kernel(f"y = right()\nif x.dtype == np.int32: {statement}\n")
    (finding,) = cli(*RUN).new_findings
    refused = cli("known", "add", finding["id"], "--cases", 400)
    assert refused.status == 2 and "cannot be pinned" in refused.stderr
    assert not (tmp_path / "known.toml").exists()


WITNESS = {
    "op": "pad",
    "inputs": {
        "x": {"dtype": "int16", "shape": [1], "data": [1]},
        "padding_value": {"dtype": "int16", "shape": [], "data": [0]},
    },
    "attrs": {"low": [0], "high": [0], "interior": [0]},
}
ZEROS_INT16 = "if x.dtype == np.int16: " + RETURNS_ZEROS
RAISES = "y = right()\nraise RuntimeError('no scratch buffer')\n"
VALID, INT16 = "when = {invalid = 'no'}", "when = {dtype = 'int16'}"


@pytest.mark.parametrize(
    ("kind", "fields", "body", "reason"),
    [
        ("values", f"{VALID}\nmax_error = inf", RETURNS_ZEROS, "finite max_error"),
        ("values", f"{INT16}\nmax_wrong = 100000", ZEROS_INT16, "finite max_error"),
        ("values", f"{INT16}\nwrong_value = 'zero'", ZEROS_INT16, "finite max_error"),
        ("values", f"{INT16}\nmax_error = 65535", ZEROS_INT16, "accepts an output of zeros"),
        ("values", f"{VALID}\nmax_error = 1", XORS_INT16, "its condition covers"),
        ("error", f"{VALID}\nmessage = 'no scratch buffer'", RAISES, "its condition covers"),
        ("error", f"{INT16}\nmessage = 'RuntimeError'", RAISES, "unrelated errors"),
        ("shape", f"{INT16}\nmessage = 'shape'", "return right()[None]", "no fault model"),
    ],
)
def test_an_unbounded_entry_excuses_only_its_witness(
    cli, tmp_path, set_kernel, kind, fields, body, reason
):
    set_kernel(body)
    (tmp_path / "witness.json").write_text(json.dumps(WITNESS))
    (tmp_path / "known.toml").write_text(
        f"format = 1\n[[finding]]\nid = 'wide'\nbackends = ['k.py']\nop = 'pad'\n"
        f"kinds = ['{kind}']\n{fields}\nexplanation = 'Wrong.'\nwitness = '{json.dumps(WITNESS)}'\n"
    )
    result = cli(*RUN_WITH_KNOWN, "--cases", 100)
    assert (result.status, get_count(result)["known"]) == (1, 0)
    assert reason in result.stderr and "conformance known add" in result.stderr
    replayed = cli(
        "replay", "witness.json", "--impl", "k.py", "--known", "known.toml", "--out", "r"
    )
    assert (replayed.status, get_count(replayed)["known"]) == (0, 1)


def test_a_fault_in_every_case_needs_no_pins(cli, set_kernel):
    set_kernel(RAISES)
    (finding,) = cli(*RUN).new_findings
    assert "pins" not in cli("known", "add", finding["id"], "--cases", 400).stdout
    assert cli(*RUN_WITH_KNOWN, "--seed", 5).status == 0


def test_cases_with_undefined_output_are_not_checked(cli):
    result = cli("run", "--op", "reverse", "--backend", "litert", "--cases", 300, "--jobs", 1)
    reasons = result.get_count("reverse", "litert")["unsupported_reasons"]
    assert result.status == 0
    assert any("not checked" in reason and "litert-reverse-no-axes" in reason for reason in reasons)
    assert "litert-reverse-no-axes" not in [
        finding["cause"] for finding in result.results["findings"]
    ]


@pytest.mark.parametrize("content", [None, "", "# No entries yet.\n"])
def test_a_missing_or_empty_known_file_has_no_entries(cli, tmp_path, set_kernel, content):
    (tmp_path / "pyproject.toml").write_text(
        "[tool.conformance]\nimpl = 'k.py'\nknown = 'known.toml'\njobs = 1\n"
    )
    if content is not None:
        (tmp_path / "known.toml").write_text(content)
    set_kernel(XORS_INT16)
    result = cli("run", "--cases", 300)
    assert result.status == 1
    assert cli("known", "add", result.new_findings[0]["id"], "--cases", 600).status == 0
    assert cli("run", "--cases", 300).status == 0
    assert (tmp_path / "known.toml").read_text().startswith(content or "format")


FAULTS = {
    # With `^ 1` the minimal case maps 1 to 0, which is also what "int16 zeros" does.
    "int16": "if x.dtype == np.int16: return right() ^ np.int16(2)\n",
    "int32": "if x.dtype == np.int32: return right() ^ np.int32(1)\n",
    "int16 zeros": ZEROS_INT16,
    "int16 reversed": "if x.dtype == np.int16: return np.flip(right()).copy()\n",
}


def test_ids_and_baselines_tell_faults_apart_under_any_seed(cli, tmp_path, set_kernel):
    ids = {}
    for name, body in FAULTS.items():
        set_kernel(body)
        for seed in (1, 2):
            result = cli(*RUN, "--seed", seed, "--out", f"{name}{seed}")
            (ids[name, seed],) = (finding["id"] for finding in result.new_findings)
        assert ids[name, 1] == ids[name, 2]
        same = cli("report", f"{name}2", "--baseline", f"{name}1").stdout
        assert "0 new, 0 fixed, 1 unchanged" in same, name
    assert len(set(ids.values())) == len(FAULTS)

    # Earlier releases recorded no traits, and gave all of these faults one id.
    baseline = json.loads((tmp_path / "int161/results.json").read_text())
    del baseline["findings"][0]["traits"]
    for name in list(FAULTS)[1:]:
        baseline["findings"][0]["id"] = ids[name, 2]
        (tmp_path / "baseline.json").write_text(json.dumps(baseline))
        compared = cli("report", f"{name}2", "--baseline", "baseline.json").stdout
        assert "1 new, 1 fixed, 0 unchanged" in compared, name


def test_a_fault_that_spreads_is_new_against_the_baseline(cli, set_kernel):
    for modulus in (8, 1):
        set_kernel(make_sporadic_fault(modulus, "raise RuntimeError('no scratch buffer')"))
        cli(*RUN, "--out", modulus)
    assert "1 new, 0 fixed, 0 unchanged" in cli("report", 1, "--baseline", 8).stdout


@pytest.mark.parametrize(
    ("op", "backend"), [("dilate", "litert"), ("resize_nearest", "litert"), ("reverse", "tfjs-cpu")]
)
def test_behaviour_that_a_runtime_prescribes_is_unsupported(cli, op, backend):
    result = cli("run", "--op", op, "--backend", backend, "--cases", 400, "--jobs", 1)
    reasons = result.get_count(op, backend)["unsupported_reasons"]
    assert result.status == 0 and any(reason.startswith("by design") for reason in reasons)


def test_the_readme_counts_causes():
    entries = load_known(SHIPPED)
    (published,) = re.findall(r"It knows (\d+) ", (ROOT / "README.md").read_text("utf-8"))
    assert int(published) == count_causes(entries) < len(entries)
