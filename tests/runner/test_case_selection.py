import json
from itertools import product

import pytest

from conformance.runner.case_selection import select_covering_cases


def test_a_rare_value_is_selected_from_the_end_of_the_candidates():
    features = [{"dtype": "float32", "rank": 2}] * 99 + [{"dtype": "float32", "rank": 0}]
    assert select_covering_cases(features, [1] * 100, 2) == [0, 99]


def test_a_few_cases_cover_every_pair_of_values():
    features = [dict(enumerate(values)) for values in product((False, True), repeat=8)]
    selected = [features[i] for i in select_covering_cases(features, [1] * len(features), 10)]
    for first, second in product(range(8), repeat=2):
        expected_count = 2 if first == second else 4
        assert len({(each[first], each[second]) for each in selected}) == expected_count


def test_the_cheaper_of_two_equal_cases_is_selected():
    assert select_covering_cases([{"rank": 2}] * 3, [5, 1, 5], 1) == [1]


@pytest.mark.slow
def test_shards_run_the_selection_of_the_whole_run(cli, tmp_path):
    def run_suite(name, *options):
        cli("run", "--op", "tile", "--backend", "stablehlo", "--out", tmp_path / name, *options)
        return json.loads((tmp_path / name / "results.json").read_text())

    whole = run_suite("whole")
    for number in (1, 2):
        run_suite(f"shard{number}", "--shard", f"{number}/2")
    cli("report", *sorted(tmp_path.glob("shard*")), "--out", tmp_path / "merged")
    merged = json.loads((tmp_path / "merged" / "results.json").read_text())
    assert merged["counts"] == whole["counts"]
    (prefix, _), (selection, _) = run_suite("prefix", "--cases", "500")["counts"], whole["counts"]
    assert selection["coverage"]["pairs_run"] > prefix["coverage"]["pairs_run"]
