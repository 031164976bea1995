"""`index.html`: one file that needs no network, and can be read without JavaScript."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from conformance.backends.catalog import REFERENCE
from conformance.report import diagram, wording
from conformance.report.baseline import Comparison, compare_results
from conformance.report.cards import Card, make_card, make_cards
from conformance.report.gaps import describe_gaps
from conformance.report.harm import HARM_TITLES, sort_by_harm
from conformance.report.matrix import build_matrix, is_thin
from conformance.results.schema import Count, Results


def render_html(
    results: Results, baseline: Results | None = None, cards: Sequence[Card] | None = None
) -> str:
    """Return the page.

    Args:
        results: What to render.
        baseline: Earlier results to compare with.
        cards: `make_cards(results)`, if the caller has them already.
    """
    environment = Environment(
        loader=PackageLoader("conformance.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"png": _make_data_url, "number": "{:,}".format, "fragment": quote}
    comparison, fixed_cards = None, []
    if baseline:
        comparison = compare_results(results, baseline)
        fixed_cards = [make_card(finding, baseline) for finding in sort_by_harm(comparison.fixed)]
    environment.globals |= {
        "results": results,
        "changes": _get_changes(comparison),
        "wording": wording,
        "box_size": (diagram.BOX_WIDTH, diagram.BOX_HEIGHT),
    }
    return environment.get_template("index.html").render(
        cards=make_cards(results) if cards is None else cards,
        comparison=comparison,
        fixed_cards=fixed_cards,
        matrix=build_matrix(results.counts),
        gaps=describe_gaps(results),
        harm_titles=HARM_TITLES,
        finding_counts=Counter((finding.op, finding.backend) for finding in results.findings),
        # As in the headline, the reference's cases count only where it runs alone.
        uncounted_backends=[REFERENCE] if {c.backend for c in results.counts} - {REFERENCE} else [],
        is_thin=is_thin,
        list_feature_labels=_list_feature_labels,
        make_filter_link=lambda **filters: f"#{urlencode(filters)}",
    )


def _get_changes(comparison: Comparison | None) -> dict[tuple[str, str], str]:
    """`appeared` or `unchanged`, per finding's id and backend."""
    if comparison is None:
        return {}
    changes = {(finding.id, finding.backend): "appeared" for finding in comparison.new}
    return changes | {(after.id, after.backend): "unchanged" for _, after in comparison.unchanged}


def _list_feature_labels(counts: Mapping[str, Count]) -> list[str]:
    """Every feature value that was drawn for an op, grouped by feature."""
    labels: dict[str, dict[str, None]] = {}
    coverages = [count.coverage for count in counts.values() if count.coverage]
    for coverage in sorted(coverages, key=lambda coverage: -len(coverage.features)):
        for label in (*coverage.features, *coverage.holes):
            labels.setdefault(label.partition("=")[0], {})[label] = None
    return [label for values in labels.values() for label in values]


def _make_data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
