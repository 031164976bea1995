"""`run`, `replay` and known findings, on the real runtimes."""

import json
import shlex

import pytest
from witnesses import assert_witnesses_fail_as_known

from conformance.backends.catalog import DEFAULT_BACKENDS
from conformance.config.settings import Settings
from conformance.execution.session import Session
from conformance.known import SHIPPED, load_known
from conformance.ops import get_op_names

FAULTY_ON_LITERT = ("--op", "dilate,pad,resize_bilinear", "--backend", "litert", "--cases", 300)


def test_litert_faults_are_found_unaided_shrunk_and_repeatable(cli):
    result = cli("run", *FAULTY_ON_LITERT, "--no-known")
    valid = [finding for finding in result.new_findings if "expected" not in finding["case"]]
    found = {(finding["op"], finding["kind"]): finding for finding in valid}
    assert result.status == 1
    for key in (("dilate", "crash"), ("pad", "shape"), ("resize_bilinear", "values")):
        assert len(found[key]["case"]["inputs"]["x"]["data"]) <= 6
        again = cli(*shlex.split(found[key]["command"])[1:])
        assert [(each["op"], each["kind"]) for each in again.new_findings] == [key]


def test_known_faults_do_not_fail_the_run_or_make_noise(cli):
    result = cli("run", *FAULTY_ON_LITERT)
    assert result.status == 0
    assert all(
        line.split(":")[0] in ("cases", "known findings") for line in result.stderr.splitlines()
    )
    for count in result.results["counts"]:
        assert count["unsupported"] == sum(count["unsupported_reasons"].values())
        assert count["passed"] > 0 == count["failed"] == count["skipped"]
        assert count["cases"] == 300
        assert count["known"] > 0 or count["backend"] == "impl"


def test_the_number_of_jobs_changes_nothing(cli):
    def summarize_run(jobs):
        arguments = ("--op", "pad", "--backend", "litert", "--cases", 450, "--no-known")
        results = cli("run", *arguments, "--jobs", jobs, "--seed", 5).results
        return results["counts"], [(f["id"], f["count"], f["case"]) for f in results["findings"]]

    assert summarize_run(1) == summarize_run(3)


def test_a_known_finding_whose_witness_passes_is_fixed(cli, tmp_path):
    x = {"dtype": "int8", "shape": [1], "data": [1]}
    witness = json.dumps({"op": "broadcast_to", "inputs": {"x": x}, "attrs": {"shape": [2]}})
    (tmp_path / "mine.toml").write_text(
        "format = 1\n[[finding]]\nid = 'old'\nbackends = ['litert']\nop = 'broadcast_to'\n"
        "kinds = ['crash']\nsignals = ['SIGSEGV']\nwhen = {dtype = 'int8'}\n"
        f"explanation = 'It crashed.'\nwitness = '{witness}'\n"
    )
    result = cli(
        "run", "--op", "broadcast_to", "--backend", "litert", "--cases", 20, "--known", "mine.toml"
    )
    assert (result.status, [fixed["id"] for fixed in result.results["fixed"]]) == (0, ["old"])


@pytest.mark.slow
@pytest.mark.parametrize("name", DEFAULT_BACKENDS)
def test_each_shipped_witness_shows_its_own_fault(name):
    assert_witnesses_fail_as_known(name)


def test_shipped_entries_are_well_formed():
    entries = load_known(SHIPPED)
    assert entries
    for entry in entries:
        entry.check_fields()


@pytest.mark.slow
def test_every_op_has_two_backends():
    with Session(list(DEFAULT_BACKENDS.values()), Settings()) as session:
        ops = [op for worker in session.workers.values() for op in worker.handshake.ops]
    assert [op for op in get_op_names() if ops.count(op) < 2] == []


@pytest.mark.parametrize(
    ("expected", "extra", "kinds"),
    [
        ([1.0, 1.5, 2.0, 2.0], {}, []),
        ([1.0, 1.5000001, 2.0, 2.0], {}, []),
        ([1.0, 1.51, 2.0, 2.0], {}, ["values"]),
        ([1.0, 1.51, 2.0, 2.0], {"atol": 0.02}, []),
        (None, {}, ["accepts-invalid"]),
    ],
)
def test_replay_holds_the_reference_to_expected(cli, tmp_path, expected, extra, kinds):
    x = {"dtype": "float32", "shape": [1, 1, 2, 1], "data": [1, 2]}
    output = {"dtype": "float32", "shape": [1, 1, 4, 1], "data": expected}
    case = {"op": "resize_bilinear", "inputs": {"x": x}, "attrs": {"size": [1, 4]}, **extra}
    case["expected"] = output if expected else {"error": True}
    (tmp_path / "case.json").write_text(json.dumps(case))
    result = cli("replay", "case.json")
    assert (result.status, [finding["kind"] for finding in result.new_findings]) == (
        len(kinds),
        kinds,
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--op", "padd"], "did you mean pad?"),
        (["--backend", "lightrt"], "did you mean litert?"),
        (["--cases", "0"], "--cases"),
        (["--shard", "3/2"], "I from 1 to N"),
        (["--time", "soon"], "not a duration"),
        (["--op", "transform", "--backend", "litert"], "nothing was checked"),
    ],
)
def test_a_job_that_cannot_be_done_gets_one_line_and_exit_2(cli, arguments, cause):
    result = cli("run", *arguments)
    (line,) = result.stderr.splitlines()
    assert result.status == 2
    assert cause in line
