from typing import Any

import click

from conformance.cli._options import add_options, build_settings


@click.command("faults")
@add_options("ops", "seed", "cases")
def command(**given: Any) -> int:
    """Show after how many cases a run and the golden set catch each fault model.

    The run is the one that your kernels get with --impl. Exit status 1 means that it misses a
    fault; the golden set has no large cases, so its misses are only shown.
    """
    from conformance.evaluation.case_stream import CaseStream
    from conformance.faults import get_fault_models
    from conformance.faults.mutation_testing import find_first_detections
    from conformance.ops import get_op, get_op_names
    from conformance.runner.budgets import DEFAULT_CASES_FOR_USERS
    from conformance.workflows.golden.store import prepare_golden_case, read_golden_cases

    settings = build_settings(given)
    cases = settings.cases or DEFAULT_CASES_FOR_USERS
    fault_count = run_detection_count = golden_detection_count = 0
    for op in map(get_op, dict.fromkeys(settings.ops or get_op_names())):
        generated_cases = map(CaseStream(op.name, settings.seed).get_case, range(cases))
        run_detections = find_first_detections(op, get_fault_models(op.name), generated_cases)
        golden_detections = find_first_detections(
            op, get_fault_models(op.name), map(prepare_golden_case, read_golden_cases(op.name))
        )
        click.echo(f"{op.name:34} {'run':>6} {'golden':>6}  the kernel")
        for fault in get_fault_models(op.name):
            run_count = run_detections.get(fault.name, "MISSED")
            golden_count = golden_detections.get(fault.name, "missed")
            counts = f"{run_count:>6} {golden_count:>6}"
            click.echo(f"  {fault.name:32} {counts}  {fault.description}")
        click.echo()
        fault_count += len(get_fault_models(op.name))
        run_detection_count += len(run_detections)
        golden_detection_count += len(golden_detections)
    click.echo(
        f"Of {fault_count} faults, a run of {cases:,} cases per op with seed {settings.seed} "
        f"catches {run_detection_count}, and the golden set catches {golden_detection_count}."
    )
    return int(run_detection_count < fault_count)
