"""The closing summary."""

import pytest

from conformance.backends.catalog import DEFAULT_BACKENDS, REFERENCE
from conformance.report.terminal import print_summary
from conformance.results.schema import Count, Finding, Results

OPS = ["dynamic_update_slice", *(f"op_{number}" for number in range(17))]


def get_summary_lines(capsys, backends, findings=()):
    counts = [Count(op, name, 6500, 6000, 0, 400, 100) for op in OPS for name in backends]
    print_summary(Results(seed=0, counts=counts, findings=list(findings)), None)
    return capsys.readouterr().out.splitlines()


@pytest.mark.parametrize(
    ("others", "tables"), [([], 1), (["litert-converted", "tfjs-wasm@3.18.0", "k/" * 40], 3)]
)
def test_the_table_fits_80_columns_and_loses_no_cell(capsys, others, tables):
    backends = [*DEFAULT_BACKENDS, REFERENCE, *others]
    lines = get_summary_lines(capsys, backends)
    rows = [line for line in lines if line.strip().startswith(OPS[0])]
    assert max(map(len, lines)) <= 80
    assert 1 <= len(rows) <= tables
    assert " ".join(rows).count("6000!") == len(backends)


def test_cells_are_in_words_where_they_fit(capsys):
    assert "6000, 400 known, 100 NEW" in get_summary_lines(capsys, ["mine.py"])[3]


def test_a_kernels_text_stays_text(capsys):
    finding = Finding(
        {}, "[bold]\x1b[2J\nx", id="a", op="pad", backend="k", kind="error", status="new", count=1
    )
    assert "NEW error: pad on k [bold] [2J x" in get_summary_lines(capsys, ["k"], [finding])
