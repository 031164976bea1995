from dataclasses import replace
from typing import Any

import click

from conformance.cli._options import add_options, build_settings


@click.command("backends")
@add_options("backends", "impls", "python")
def command(**given: Any) -> int:
    """List each backend, its version and what it supports.

    Only a backend that is named with --backend is installed.
    """
    from conformance.backends.catalog import BACKENDS, DEFAULT_BACKENDS, is_installed
    from conformance.execution.session import Session, choose_backends
    from conformance.report.support import describe_backend, describe_on_request

    settings = build_settings(given)
    has_selection = bool(settings.backends or settings.impls)
    missing = []
    if not has_selection:
        listed = [b for b in BACKENDS.values() if b.name in DEFAULT_BACKENDS or not b.releases]
        missing = [backend for backend in listed if not is_installed(backend)]
        settings = replace(settings, backends=tuple(b.name for b in listed if b not in missing))
    for backend in missing:
        click.echo(f"{backend.name}: {backend.about}\n  not installed: {backend.how_to_get}\n")
    with Session(choose_backends(settings, or_default=False), settings) as session:
        for worker in session.workers.values():
            click.echo("\n".join(describe_backend(worker, required=has_selection)) + "\n")
    click.echo("\n".join(describe_on_request(session.backends)))
    return 0
