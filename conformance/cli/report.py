import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from conformance.cli._options import add_options
from conformance.cli._report_command import get_output_directory


@click.command("report")
@click.argument(
    "paths", metavar="RESULTS...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    metavar="RESULTS",
    help="Show what changed since these results.",
)
@add_options("out")
def command(paths: tuple[Path, ...], baseline: Path | None, **given: Any) -> int:
    """Merge saved results, such as the shards of a run, and render them.

    Each of RESULTS is a results.json, or the directory that holds one.
    """
    from conformance.cli import _judging
    from conformance.results.schema import Results, read_results
    from conformance.runner.merging import merge_parts
    from conformance.runner.shards import Part

    def read_and_merge(*sources: Path) -> Results:
        return merge_parts([Part(str(source), read_results(source)) for source in sources])

    output_directory = get_output_directory(given)
    previous = map(os.path.realpath, (output_directory, output_directory / "results.json"))
    # A failure must not invalidate results that are this command's own input.
    is_input = set(previous) & {os.path.realpath(path) for path in (*paths, baseline) if path}
    with nullcontext() if is_input else _judging.guard_report(output_directory):
        _judging.require_utf8_arguments()
        results = read_and_merge(*paths)
        baseline_results = read_and_merge(baseline) if baseline else None
    return _judging.publish_results(results, output_directory, baseline=baseline_results)
