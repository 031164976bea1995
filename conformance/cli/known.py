import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from conformance.cli._options import add_options, build_settings

_DEFAULT_FILE = Path("known.toml")


@click.group("known")
def command() -> None:
    """Keep your own known findings."""


@command.command("add")
@click.argument("names", metavar="ID...", nargs=-1, required=True)
@click.option(
    "--results",
    "source",
    type=click.Path(path_type=Path),
    metavar="RESULTS",
    help="The run that has the finding. [default: the last report]",
)
@click.option("--explanation", metavar="TEXT", help="What is wrong, in your words.")
@click.option(
    "--cases",
    "count",
    type=click.IntRange(min=1),
    metavar="N",
    help="Fit the entry to this many cases. [default: 10000; fewer where each is compiled]",
)
@add_options("known", "impls", "out")
def add_entries(
    names: tuple[str, ...],
    source: Path | None,
    explanation: str | None,
    count: int | None,
    **given: Any,
) -> int:
    """Write a narrow entry for each finding, so that its cause no longer fails a run.

    The backend runs again, to measure how far the cause reaches. Where no fault model or
    bound describes it, the entry pins the exact cases and outputs. Entries go to the first file
    of --known, or else to known.toml.
    """
    from conformance.report.wording import escape_unprintable
    from conformance.results.schema import read_results
    from conformance.workflows.known_drafting.command import create_entry, find_finding
    from conformance.workflows.known_drafting.survey import check_can_be_known
    from conformance.workflows.known_drafting.writer import append_entry, format_entry

    settings = build_settings(given)
    results = read_results(source or settings.out)
    findings = {each.id: each for each in (find_finding(results, name) for name in names)}
    for finding in findings.values():
        check_can_be_known(finding)
    files = settings.known or (_DEFAULT_FILE,)
    for finding in findings.values():
        entry, failure_count = create_entry(
            finding, results, replace(settings, known=files, cases=count), files[0]
        )
        entry.explanation = explanation or entry.explanation
        append_entry(files[0], entry)
        lines = format_entry(entry).partition("\nwitness = ")[0].splitlines()
        click.echo("\n".join(map(escape_unprintable, lines)))
        click.echo(f"Added to {files[0]}, fitted to {failure_count:,} failing cases.")
        if entry.pinned:
            click.echo(
                "No fault model or bound describes them, so the entry pins these exact cases and "
                f"outputs. Cases that --seed {results.seed} did not draw here still fail."
            )
    if not settings.known:
        click.echo(f"Runs use it with --known {shlex.quote(str(files[0]))}.")
    return 0
