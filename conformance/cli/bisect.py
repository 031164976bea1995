from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from conformance.cli._options import add_options, build_settings
from conformance.core.errors import ConformanceError

if TYPE_CHECKING:
    from conformance.config.settings import Settings
    from conformance.evaluation.prepared_case import PreparedCase


@click.command("bisect")
@click.argument("case", type=click.Path(path_type=Path))
@add_options("backends", "timeout", "known", "shipped_known", "tolerances")
@click.option("--since", metavar="VERSION", help="Leave out older releases.")
@click.option("--every", is_flag=True, help="Try every release, to find a fault that came back.")
def command(case: Path, since: str | None, every: bool, **given: Any) -> int:
    """Name the first bad and the first good release for the case in the file CASE.

    With --backend NAME@VERSION, the search starts at that release and follows its fault.
    """
    from conformance.backends.catalog import parse_name

    settings = build_settings(given)
    if not given["backends"]:
        raise ConformanceError("bisect needs --backend NAME")
    for name in settings.backends:
        _, releases, _ = parse_name(name)
        if releases is None:
            raise ConformanceError(f"the plugin backend {name} has no releases to bisect")
        if since is not None:
            releases.check_version(since)
    prepared = _read_prepared_case(case)
    untested = [
        n for n in settings.backends if not _bisect_backend(n, prepared, settings, since, every)
    ]
    if untested:
        raise ConformanceError(f"no release of {', '.join(untested)} could run this case")
    return 0


def _read_prepared_case(path: Path) -> PreparedCase:
    from conformance.evaluation.case_files import read_cases
    from conformance.evaluation.case_stream import CaseStream
    from conformance.evaluation.judge import judge_reference
    from conformance.runner.scheduling import CaseSchedule

    cases = read_cases(path)
    if len(cases) != 1:
        raise ConformanceError(f"{path}: bisect takes one case, and this file holds {len(cases)}")
    prepared = CaseSchedule(CaseStream(cases[0].op, 0), listed=cases).get_case(0)
    if discrepancy := judge_reference(prepared):
        raise ConformanceError(
            f"{path}: this case cannot judge a release, as the reference {discrepancy.detail}"
        )
    return prepared


def _bisect_backend(
    name: str, prepared: PreparedCase, settings: Settings, since: str | None, every: bool
) -> bool:
    """Print one backend's history, and return whether any release ran the case."""
    from packaging.version import Version

    from conformance.backends.catalog import parse_name
    from conformance.workflows.bisection.search import ReleaseResult, bisect_releases, check_release
    from conformance.workflows.bisection.terminal import format_bisection

    backend, releases, start = parse_name(name)
    assert releases
    start_versions = [start] if start else []
    listed_versions = [v for v in releases.list_versions() if Version(v) >= Version(since or "0")]
    versions = sorted(
        {Version(v): v for v in [*listed_versions, *start_versions]}.values(), key=Version
    )
    if not versions:
        raise ConformanceError(f"{name} has no release since {since}")

    def probe_release(version: str) -> ReleaseResult:
        result = check_release(f"{backend.name}@{version}", prepared, settings)
        if version == start and result.status == "unavailable":
            raise ConformanceError(f"{name} {result.detail}")
        click.echo(f"{backend.name}@{version}: {result.status}", err=True)
        return result

    results_by_version = bisect_releases(
        versions, probe_release, first=[*start_versions, *(versions if every else ())]
    )
    click.echo("\n".join(format_bisection(backend.name, results_by_version, len(versions), start)))
    return any(result.status in ("passes", "fails") for result in results_by_version.values())
