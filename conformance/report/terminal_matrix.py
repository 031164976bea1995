"""The op by backend matrix as tables that fit a terminal's width."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from conformance.backends.catalog import REFERENCE
from conformance.report import wording
from conformance.report.matrix import Matrix, is_thin
from conformance.results.schema import Count

_BRIEF_LEGEND = "Cells give passed cases; ! NEW failures, * known ones, ~ few ran, - unsupported."
_MAX_HEADING_WIDTH = 40
_UNLIMITED_WIDTH = 10_000


def render_matrix(matrix: Matrix, console: Console) -> Iterator[RenderableType]:
    """Cells are in words if they fit, otherwise brief, and if need be in several tables."""
    options = console.options.update_width(_UNLIMITED_WIDTH)

    def fits_width(table: Table) -> bool:
        return console.measure(table, options=options).maximum <= console.width

    if fits_width(table := _build_table(matrix, matrix.backends, is_brief=False)):
        yield from (table, Text(wording.MATRIX_LEGEND, "dim"))
        return
    backends: list[str] = []
    for name in matrix.backends:
        if backends and not fits_width(_build_table(matrix, [*backends, name], is_brief=True)):
            yield from (_build_table(matrix, backends, is_brief=True), Text())
            backends = []
        backends.append(name)
    yield from (_build_table(matrix, backends, is_brief=True), Text(_BRIEF_LEGEND, "dim"))


def _build_table(matrix: Matrix, backends: list[str], *, is_brief: bool) -> Table:
    table = Table(
        "op",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0, 0, 0 if is_brief else 1),
        pad_edge=False,
    )
    for name in backends:
        heading = wording.escape_unprintable(wording.format_backend(name))
        if is_brief and len(heading) > 6:
            heading = (
                "ref" if name == REFERENCE else heading.replace("-", "\n-", 1).replace("@", "\n@")
            )
        table.add_column(
            Text(heading), justify="right", overflow="fold", max_width=_MAX_HEADING_WIDTH
        )
    for family, ops in matrix.families.items():
        if len(matrix.families) > 1:
            table.add_row(Text(f"{wording.escape_unprintable(family)}:", "bold"))
        for op in ops:
            cells = [_format_cell(matrix.rows[op].get(name), is_brief) for name in backends]
            indent = " " * (len(matrix.families) > 1)
            table.add_row(Text(indent + wording.escape_unprintable(op)), *cells)
    return table


def _format_cell(count: Count | None, is_brief: bool) -> Text:
    if count is None or not count.checks:
        return Text("-\N{NO-BREAK SPACE}" if is_brief else "-")
    style = "bold red" if count.failed else "yellow" if is_thin(count) else ""
    if not is_brief:
        return Text(wording.format_cell(count), style)
    marks = {"!": count.failed, "~": is_thin(count), "*": count.known, "\N{NO-BREAK SPACE}": True}
    return Text(f"{count.passed}{next(mark for mark, applies in marks.items() if applies)}", style)
