"""Shards, merging and time limits."""

import pytest

RUN = ("run", "--op", "pad,resize_nearest", "--backend", "litert", "--cases", 240, "--no-known")


def summarize_results(results):
    findings = [(f["id"], f["count"], f["diagnosis"], f["region"]) for f in results["findings"]]
    return results["counts"], findings


def test_merged_shards_equal_the_single_run(cli):
    single = cli(*RUN, "--out", "single")
    for number in (1, 2, 3):
        cli(*RUN, "--shard", f"{number}/3", "--out", number)
    merged = cli("report", 3, 1, 2, "--out", "merged")
    assert (single.status, merged.status) == (1, 1)
    assert summarize_results(merged.results) == summarize_results(single.results)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (["a"], "missing shard 2/2"),
        (["a", "a", "b"], "shard 1/2 is repeated"),
        (["a", "other"], "not the same seed"),
    ],
)
def test_a_missing_repeated_or_foreign_shard_is_an_error(cli, parts, cause):
    run = ("run", "--op", "tile", "--backend", "litert", "--cases", 20)
    shards = {"a": ("1/2", 0), "b": ("2/2", 0), "other": ("2/2", 1)}
    for name in set(parts):
        cli(*run, "--shard", shards[name][0], "--seed", shards[name][1], "--out", name)
    result = cli("report", *parts)
    assert result.status == 2
    assert cause in result.stderr


def test_a_time_limit_ends_a_run_that_would_go_on(cli):
    result = cli("run", "--op", "tile", "--backend", "litert", "--time", "1s", timeout=300)
    assert (result.status, result.results["interrupted"]) == (0, False)
    assert result.get_count("tile", "litert")["passed"] > 0
