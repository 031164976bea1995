import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from conformance.cli._options import JUDGING_OPTIONS, add_options, build_settings
from conformance.cli._report_command import ReportCommand, get_output_directory
from conformance.config.settings import Settings

KERNEL_SETS = ("litert", "litert-ref", "litert-xnnpack")


def _parse_shapes(
    context: Any, parameter: Any, texts: tuple[str, ...]
) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in texts:
        name, _, sizes = text.rpartition("=")
        if not re.fullmatch(r"[1-9][0-9]{0,8}([,x][1-9][0-9]{0,8})*", sizes.replace(" ", "")):
            raise click.BadParameter(f"{text!r} is not a shape such as image=1,224,224,3")
        shapes[name] = tuple(map(int, re.split("[,x]", sizes.replace(" ", ""))))
    return shapes


def _check_share(context: Any, parameter: Any, share: float) -> float:
    # click.FloatRange accepts NaN.
    if not 0 <= share <= 1:
        raise click.BadParameter(f"expected a number from 0 to 1, got {share:g}")
    return share


@click.command("audit", cls=ReportCommand)
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    callback=_parse_shapes,
    metavar="[INPUT=]1,224,224,3",
    help="The shape of an input with dynamic sizes. [default: batch 1 and 2]",
)
@click.option(
    "--min-coverage",
    type=float,
    default=0.5,
    callback=_check_share,
    metavar="SHARE",
    help="Exit 2 if a smaller share of the nodes is checked. [default: 0.5]",
)
@add_options("ops", *JUDGING_OPTIONS, "seed")
def command(
    model: Path, shapes: dict[str, tuple[int, ...]], min_coverage: float, **given: Any
) -> int:
    """Test the nodes of MODEL, a .tflite file, at their own shapes.

    The default backends are LiteRT's three kernel sets. Exit status: 1 if a node hits a fault,
    known or new; 2 if too few nodes could be checked.
    """
    from conformance.cli._judging import (
        guard_report,
        publish_results,
        run_schedules,
    )
    from conformance.execution.session import choose_backends
    from conformance.workflows.audit.flatbuffer import read_model
    from conformance.workflows.audit.model_audit import ModelAudit

    with guard_report(get_output_directory(given)):
        settings = _get_audit_settings(given)
        backends = choose_backends(settings)
        model_audit = ModelAudit(read_model(model), settings, shapes)
        # The model decides which ops are checked, and --min-coverage whether that is enough.
        results = run_schedules(backends, settings, model_audit.make_schedules, default_ops=())
        results.audit = model_audit.collect_results()
        results.audit.min_coverage = min_coverage
    return publish_results(results, settings.out)


def _get_audit_settings(given: dict[str, Any]) -> Settings:
    """Only the command line can exclude an op or LiteRT; pyproject.toml can add backends."""
    settings = replace(build_settings(given), ops=given["ops"] or ())
    has_litert = any(name.partition("@")[0] in KERNEL_SETS for name in settings.backends)
    if given["backends"] or given["impls"] or has_litert:
        return settings
    return replace(settings, backends=(*KERNEL_SETS, *settings.backends))
