from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from conformance.cli._options import JUDGING_OPTIONS, add_options, build_settings
from conformance.cli._report_command import ReportCommand, get_output_directory
from conformance.config.parsers import parse_names
from conformance.config.settings import Settings
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.ops import get_op_names, get_selectable_names

if TYPE_CHECKING:
    from conformance.workflows.golden.regenerate import Draft
    from conformance.workflows.golden.store import GoldenSet

# XNNPACK is left out, since which cases it takes depends on the processor.
_CONFIRMING_BACKENDS = ("tf", "litert", "litert-ref", "stablehlo", "jax", "tf-xla")
_TENSOR_FORMATS, _MODEL_FORMATS = ("npy", "raw"), ("tflite", "stablehlo")
_FORMATS = (*_TENSOR_FORMATS, *_MODEL_FORMATS)
_MAX_LISTED_IDS = 6

_directory_option = click.option(
    "--dir",
    "directory",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Another golden set. [default: the suite's own]",
)


@click.group("golden")
def command() -> None:
    """Check, regenerate and export stored cases with their expected outputs."""


def _selects_backends(given: dict[str, Any]) -> bool:
    selection = build_settings({name: given[name] for name in ("backends", "impls")})
    return bool(selection.backends or selection.impls)


class _CheckCommand(ReportCommand):
    def get_report_directory(self, given: dict[str, Any]) -> Path | None:
        writes_report = given["bundle"] or given["outputs"] or _selects_backends(given)
        return get_output_directory(given) if writes_report else None


@command.command("check", cls=_CheckCommand)
@_directory_option
@click.option(
    "--bundle", type=click.Path(path_type=Path), metavar="BUNDLE", help="An exported bundle."
)
@click.option(
    "--outputs",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The outputs for --bundle: DIR/NAME.npy or DIR/NAME.bin per case.",
)
@add_options("ops", *JUDGING_OPTIONS)
def check_golden(
    directory: Path | None, bundle: Path | None, outputs: Path | None, **given: Any
) -> int:
    """Compare the reference ops with the golden files, bit for bit.

    With --backend or --impl, judge those instead. A kernel must match its own snapshot bit for
    bit. With --bundle and --outputs, judge outputs that were recorded elsewhere.
    """
    from conformance.workflows.golden.check import (
        check_reference,
        format_differences,
        format_totals,
        read_entries,
    )
    from conformance.workflows.golden.store import GoldenSet

    if bundle or outputs:
        from conformance.cli._bundle_check import check_bundle

        return check_bundle(bundle, outputs, directory, given)
    golden = GoldenSet(directory)
    if _selects_backends(given):
        return _check_backends(golden, given)
    settings = build_settings(given)
    if kernel := golden.read_manifest().snapshot_of:
        raise ConformanceError(f"{golden.directory} is a snapshot of {kernel}; name it with --impl")
    entries = read_entries(golden, settings.ops)
    differences = list(check_reference(entries))
    _print_lines(
        *format_differences(differences, "reference"), format_totals(differences, len(entries))
    )
    return 1 if differences else 0


def _check_backends(golden: GoldenSet, given: dict[str, Any]) -> int:
    from conformance.cli._judging import (
        guard_report,
        publish_results,
        run_schedules,
    )
    from conformance.execution.session import choose_backends
    from conformance.workflows.golden.backends import BackendCheck
    from conformance.workflows.golden.check import format_differences, format_totals, read_entries

    with guard_report(get_output_directory(given)):
        settings = _add_stored_tolerances(golden, build_settings(given))
        is_snapshot = bool(golden.read_manifest().snapshot_of)
        comparison = BackendCheck(read_entries(golden, settings.ops), is_snapshot=is_snapshot)
        backends = choose_backends(settings)
        results = run_schedules(backends, settings, comparison.create_schedules)
    results.snapshot_differences = sum(
        len(comparison.get_differences(backend))
        for backend in filter(comparison.must_match, backends)
    )
    status = publish_results(results, settings.out)
    if results.interrupted:
        return status
    for backend in backends:
        differences = comparison.get_differences(backend)
        if comparison.must_match(backend):
            _print_lines(*format_differences(differences, backend.name))
        checked_count = sum(each.checks for each in results.counts if each.backend == backend.name)
        checked_count += sum(each.kind == "unsupported" for each in differences)
        _print_lines(f"{backend.name}: {format_totals(differences, checked_count)}")
    return status


@command.command("regenerate")
@_directory_option
@click.option("--dry-run", is_flag=True, help="Say what would change, and write nothing.")
@add_options("ops", *JUDGING_OPTIONS)
def regenerate_golden(directory: Path | None, dry_run: bool, **given: Any) -> int:
    """Select the cases again, and store the outputs that a runtime confirms.

    With --impl and --dir, store that kernel's outputs once they pass.
    """
    from conformance.cli._judging import (
        get_required_checks,
        publish_results,
        require_utf8_arguments,
        run_schedules,
    )
    from conformance.execution.session import Session, choose_backends
    from conformance.report.directory import check_report_directory
    from conformance.report.progress import show_progress
    from conformance.runner.scheduling import schedule_listed_cases
    from conformance.workflows.golden.regenerate import Regeneration
    from conformance.workflows.golden.store import GoldenSet

    require_utf8_arguments()
    golden, settings = GoldenSet(directory), build_settings(given)
    check_report_directory(settings.out)
    if len(settings.impls) > 1 or (settings.impls and not directory):
        raise ConformanceError(
            "a snapshot is of one --impl, and needs a directory named with --dir"
        )
    if not dry_run:
        golden.check_writable()
    kernel = settings.impls[0] if settings.impls else None
    ops = list(dict.fromkeys(settings.ops or get_selectable_names()))
    regeneration = Regeneration(golden, ops, kernel)
    settings = _add_stored_tolerances(golden, settings)
    if not kernel and not settings.backends:
        settings = replace(settings, backends=_CONFIRMING_BACKENDS)
    backends = choose_backends(settings)
    with show_progress() as progress, Session(backends, settings) as session:
        if kernel:
            ops = [required.op for required in get_required_checks(session)]
        drafts = regeneration.create_drafts(session, ops, progress)
    if disagreements := [draft.disagreement for draft in drafts if draft.disagreement]:
        results = run_schedules(
            backends, settings, lambda s: schedule_listed_cases(s, disagreements), ()
        )
        publish_results(results, settings.out)
        names = ", ".join(case.op for case in disagreements)
        _print_lines(f"Stopped on a new disagreement in {names}; {golden.directory} is unchanged.")
        return 1
    if not dry_run:
        regeneration.write_drafts(drafts, settings.tolerances)
    for draft in drafts:
        _print_changes(draft)
    case_count = sum(len(draft.new) for draft in drafts)
    _print_lines(
        "Dry run: nothing was written."
        if dry_run
        else f"{case_count:,} cases in {golden.directory}."
    )
    return 0


def _print_changes(draft: Draft) -> None:
    changes = draft.list_changes()
    counts = ", ".join(f"{len(ids)} {kind}" for kind, ids in changes.items())
    _print_lines(f"{draft.op}: {len(draft.new)} cases; {counts}")
    for kind, ids in (
        *changes.items(),
        ("kept, though no backend confirms them", draft.unconfirmed),
    ):
        if ids and draft.old:
            suffix = f" and {len(ids) - _MAX_LISTED_IDS} more" if len(ids) > _MAX_LISTED_IDS else ""
            _print_lines(f"  {kind}: {' '.join(ids[:_MAX_LISTED_IDS])}{suffix}")


@command.command("export")
@_directory_option
@click.option(
    "--format",
    "names",
    multiple=True,
    metavar="NAME",
    help=f"Only these of {', '.join(_FORMATS)}.",
)
@click.option(
    "--out",
    "target",
    type=click.Path(path_type=Path, file_okay=False),
    default="reports/golden",
    metavar="DIR",
    help="Where the files go. [default: reports/golden]",
)
@add_options("ops", "impls", "python", "seed", "tolerances")
def export_golden(
    directory: Path | None, names: tuple[str, ...], target: Path, **given: Any
) -> int:
    """Write the cases as arrays, bounds and models, for a runner with no Python.

    With --impl, draw the cases within that kernel's limits. The file needs only LIMITS.
    """
    from conformance.backends.user.backend import make_user_backend
    from conformance.cli._judging import get_required_checks
    from conformance.execution.model_builder import get_builder_backend
    from conformance.execution.session import Session
    from conformance.report.progress import show_progress
    from conformance.workflows.golden.check import read_entries
    from conformance.workflows.golden.export import INDEX, BundleWriter
    from conformance.workflows.golden.kernel_cases import select_kernel_cases
    from conformance.workflows.golden.store import GoldenSet, prepare_golden_case

    formats = parse_names(names or _FORMATS)
    for name in formats:
        if name not in _FORMATS:
            raise make_unknown_name_error("format", name, _FORMATS)
    tensor_formats = [name for name in _TENSOR_FORMATS if name in formats] or ["raw"]
    settings = build_settings(given)
    # Only the command line selects a kernel, so that a project's `impl` leaves the golden set.
    targets = given["impls"] or ()
    if len(targets) > 1 or (targets and directory):
        raise ConformanceError("export takes either --dir or one --impl")
    kernels = [
        make_user_backend(each, python=settings.python, allow_limits_only=True) for each in targets
    ]
    if not kernels:
        golden = GoldenSet(directory)
        settings = _add_stored_tolerances(golden, settings)
        cases = [entry.case for entry in read_entries(golden, settings.ops)]
        cases = [c for c in cases if not c.is_graph and (c.expected is not None or c.expects_error)]
    builders = {name: get_builder_backend(name) for name in _MODEL_FORMATS if name in formats}
    backends = [*kernels, *builders.values()]
    with show_progress() as progress, Session(backends, settings) as session:
        workers = {name: session.workers[backend.name] for name, backend in builders.items()}
        writer = BundleWriter(target, tensor_formats, session, workers)
        progress.start_stage("cases", None if kernels else len(cases))
        if kernels:
            handshake = session.workers[kernels[0].name].handshake
            for op in (required.op for required in get_required_checks(session)):
                if op in get_op_names():
                    prepared_cases = select_kernel_cases(handshake, op, settings.seed)
                    writer.add_cases(prepared_cases, progress, handshake.get_conventions(op))
        else:
            writer.add_cases(map(prepare_golden_case, cases), progress)
        if not writer.entries:
            raise ConformanceError("there is no single-op case to export")
        writer.write_bundle()
    entries = writer.entries.values()
    models = "".join(f", {sum(name in e for e in entries):,} {name} models" for name in builders)
    _print_lines(f"{len(entries):,} cases{models}: {target / INDEX}")
    return 0


def _add_stored_tolerances(golden: GoldenSet, settings: Settings) -> Settings:
    """A snapshot's budgets hold until others are given."""
    from conformance.workflows.golden.store import MANIFEST

    records = golden.read_manifest().ops.values() if golden.has_file(MANIFEST) else ()
    stored = {key: budget for record in records for key, budget in record.tolerances.items()}
    return replace(settings, tolerances=stored | settings.tolerances)


def _print_lines(*lines: str) -> None:
    for line in lines:
        click.echo(line)
