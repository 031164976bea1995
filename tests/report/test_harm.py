"""The order of findings, and the sentences about them, in every kind of report."""

import pytest

from conformance.report.cards import make_cards
from conformance.report.html import render_html
from conformance.report.markdown import render_markdown
from conformance.report.terminal import print_summary
from conformance.report.wording import format_tolerance
from conformance.results.schema import Count, ErrorStatistics, Finding, Results

X = {"dtype": "float32", "shape": [1], "data": [1.0]}
VALID_CASE = {"op": "tile", "inputs": {"x": X}, "attrs": {"multiples": [2]}}
INVALID_CASE = VALID_CASE | {"attrs": {"multiples": [-1]}, "expected": {"error": True}}


def make_finding(name, kind, count, case=VALID_CASE, **fields):
    common = {"op": "tile", "backend": "mine.py", "status": "new", "blame": "undecided"}
    return Finding(case, f"shows {name}", id=name, kind=kind, count=count, **common, **fields)


@pytest.fixture
def results():
    findings = [
        make_finding("zero-sign", "values", 900, error=0.0),
        make_finding("invalid-crash", "crash", 800, INVALID_CASE),
        make_finding("refusal", "error", 700),
        make_finding("valid-crash", "crash", 1),
        make_finding("wrong-copy", "values", 2, error=1.8e19),
    ]
    errors = {"float32": ErrorStatistics(10, 1.8e19, 1.0, 1.0, 0)}
    counts = [Count("tile", "mine.py", 3000, 597, 0, 0, 2403, errors=errors)]
    return Results(seed=0, counts=counts, findings=findings, versions={"mine.py": ""})


@pytest.fixture(params=["terminal", "markdown", "html"])
def text(request, results, capsys):
    if request.param == "terminal":
        print_summary(results, None)
        return capsys.readouterr().out
    return (render_markdown if request.param == "markdown" else render_html)(results)


def test_findings_are_in_the_order_of_harm(text):
    names = ["wrong-copy", "valid-crash", "refusal", "invalid-crash", "zero-sign"]
    assert sorted(names, key=lambda name: text.index(f"shows {name}")) == names


def test_undecided_blame_is_said_once_without_a_runtime(text):
    assert text.count("Blame is undecided") == 1


def test_an_op_that_only_copies_has_no_error_size(text):
    assert "1.8e+19" not in text


def test_a_bug_report_names_the_violated_constraint(results):
    (card,) = (card for card in make_cards(results) if card.finding.id == "invalid-crash")
    assert "negative_multiple: multiples must be at least 0" in card.bug_report


@pytest.mark.parametrize("error", [0.9999994, 1.0, 2, 0.1, 1234567.1, 1e-45, 3.0000001e30])
def test_a_printed_tolerance_is_enough(error):
    assert error <= float(format_tolerance(error)) <= error * (1 + 1e-5)
