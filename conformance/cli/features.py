from typing import Any

import click

from conformance.cli._options import add_options, build_settings


@click.command("features")
@add_options("ops")
def command(**given: Any) -> int:
    """List the named features that limits, known findings and regions use."""
    from conformance.ops import get_op, get_op_names
    from conformance.ops.features import COMMON_FEATURES, VALID, Feature

    def print_feature(feature: Feature, description: str = "") -> None:
        description = description or feature.description
        click.echo(f"  {feature.name} ({feature.value_type.__name__}): {description}")

    click.echo("every op")
    for feature in COMMON_FEATURES:
        print_feature(feature)
    for op in map(get_op, build_settings(given).ops or get_op_names()):
        click.echo(f"\n{op.name}")
        click.echo(
            f"  invalid (str): `{VALID}`, or the broken constraint: {', '.join(op.invalidators)}"
        )
        for feature in (*op.attribute_features, *op.features):
            print_feature(feature, ", ".join(op.modes.get(feature.name, ())))
    return 0
