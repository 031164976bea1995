"""Merging of results, without a backend."""

import json
from pathlib import Path

import msgspec
import pytest

from conformance.core.errors import ConformanceError
from conformance.evaluation.case_stream import CaseStream
from conformance.report.commands import render_commands
from conformance.results.replay_options import ReplayOptions
from conformance.results.schema import (
    Count,
    ErrorStatistics,
    Finding,
    FixedFinding,
    RequiredCheck,
    Results,
    read_results,
)
from conformance.results.statistics import BackendStatistics, OpStatistics
from conformance.runner.merging import merge_parts, merge_runs
from conformance.runner.shards import Part


def make_count(passed, unsupported=0, **fields):
    reasons = {"rank": unsupported} if unsupported else {}
    cases = passed + unsupported
    return Count(
        "tile", "tf", cases, passed, unsupported, 0, 0, unsupported_reasons=reasons, **fields
    )


def make_finding(**fields):
    defaults = {"id": "a", "op": "tile", "backend": "tf", "kind": "values", "status": "new"}
    return Finding(case={}, **(defaults | {"count": 1} | fields))


def make_run(seed=0, counts=(), findings=(), **fields):
    return Results(seed=seed, counts=list(counts), findings=list(findings), plan="plan", **fields)


def make_shard(number, passed, unsupported=0, **fields):
    backend_statistics = BackendStatistics(
        passed, unsupported={"rank": unsupported} if unsupported else {}
    )
    results = make_run(
        counts=[make_count(passed, unsupported)],
        shard=(number, 2),
        statistics=[OpStatistics(CaseStream("tile", 0), {"tf": backend_statistics})],
        **fields,
    )
    return Part(f"shard{number}", results)


def test_runs_of_one_seed_count_once_and_other_seeds_add():
    runs = [make_run(seed, [make_count(n, 1)]) for seed, n in ((0, 10), (0, 30), (1, 5))]
    merged = merge_runs(runs)
    assert merged.counts == [make_count(35, 2)]
    assert merged.seeds == [0, 1]


def test_mean_errors_are_weighted_by_the_judged_elements():
    errors = ErrorStatistics(100, -3, 1, 1, 0), ErrorStatistics(200, 2, 4, -2, 0.75)
    runs = [make_run(i, [make_count(1, errors={"int8": each})]) for i, each in enumerate(errors)]
    assert merge_runs(runs).counts[0].errors == {"int8": ErrorStatistics(300, -3, 2, 0, 0.5)}


def test_findings_add_and_keep_a_decided_blame():
    findings = make_finding(count=5, blame="undecided"), make_finding(count=2, blame="backend")
    (merged,) = merge_runs([make_run(i, [], [each]) for i, each in enumerate(findings)]).findings
    assert (merged.count, merged.blame) == (7, "backend")


def test_a_fixed_finding_is_matched_by_id_and_not_by_explanation():
    known = make_finding(status="known", cause="first", explanation="same text")
    fixed = [FixedFinding(name, "tile", "tf", "same text") for name in ("first", "second")]
    assert merge_runs([make_run(0, [], [known]), make_run(1, fixed=fixed)]).fixed == fixed[1:]


@pytest.mark.parametrize("option", [["--shard", "1/2"], ["--shard=1/2"]])
def test_shards_add_up_to_the_unsharded_run(option):
    arguments = ["run", *option, "--impl", "exec:./kernel --shard 1/2"]
    merged = merge_parts([make_shard(2, 4, 1), make_shard(1, 3, arguments=arguments)])
    assert (merged.counts[0].cases, merged.counts[0].passed, merged.shard) == (8, 7, (1, 1))
    assert merged.command == "conformance run --impl 'exec:./kernel --shard 1/2'"


@pytest.mark.parametrize(("passed", "expected_status"), [(1, 0), (0, 2)])
def test_a_required_check_may_be_in_any_shard(passed, expected_status):
    required = [RequiredCheck("tile", ["tf"])]
    shards = [make_shard(i, n, 1, required_checks=required) for i, n in ((1, 0), (2, passed))]
    merged = merge_parts(shards)
    assert (merged.required_checks, merged.exit_status) == (required, expected_status)


@pytest.mark.parametrize(
    ("parts", "expected_message"),
    [
        ([make_shard(1, 1)], "missing shard 2/2"),
        ([make_shard(1, 1), make_shard(1, 1)], "shard 1/2 is repeated"),
        ([make_shard(1, 1), make_shard(2, 1, cases=9)], "not the same number of cases"),
        ([Part("a", make_run()), Part("b", make_run())], "these results are repeated"),
        ([Part("a", make_run(errors=["killed"]))], "a has no results: killed"),
    ],
)
def test_inconsistent_parts_are_rejected(parts, expected_message):
    with pytest.raises(ConformanceError, match=expected_message):
        merge_parts(parts)


def test_a_command_is_rendered_from_the_options_alone():
    finding = make_finding(command="stale", replay=ReplayOptions(impls=["replay"], timeout=2))
    render_commands(make_run(findings=[finding]), Path("new"))
    expected = "conformance replay new/repro/a.json --impl replay --timeout 2 --out new/replay"
    assert finding.command == expected


def test_results_without_structured_options_are_upgraded(tmp_path):
    options = "--impl 'my ops.py' --tolerance tile:int8=2 --timeout 3 --no-known"
    finding = make_finding(
        command=f"conformance replay old/repro/a.json {options} --out old/replay"
    )
    finding.others = {"jax": "unsupported: rank", "litert": "refuses it", "impl": "died: SIGSEGV"}
    document = msgspec.to_builtins(make_run(findings=[finding], command="conformance run"))
    del document["arguments"], document["findings"][0]["replay"]
    (tmp_path / "results.json").write_text(json.dumps(document))
    results = read_results(tmp_path)
    assert results.arguments == ["run"]
    assert list(results.findings[0].other_statuses.values()) == ["unsupported", "passed", "failed"]
    assert results.findings[0].replay == ReplayOptions(
        impls=["my ops.py"], tolerances={"tile:int8": 2}, timeout=3, shipped_known=False
    )
