"""The `conformance` command. Subcommands import lazily, so that `--help` is fast."""

import gc
import os
import signal
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import NoReturn

import click

from conformance.cli._options import add_plugin_option
from conformance.cli._streams import configure_streams
from conformance.core.errors import ConformanceError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="op-conformance")
def conformance() -> None:
    """Test tensor ops against TensorFlow, LiteRT and JAX/StableHLO.

    Exit status: 0 no new finding; 1 a new finding; 2 the job could not be done.
    """


for _module in iter_modules(__path__):
    if not _module.name.startswith("_"):
        conformance.add_command(import_module(f"{__name__}.{_module.name}").command)
add_plugin_option(conformance)


def main() -> NoReturn:
    configure_streams()
    # Jobs already fill the cores, and a process with threads is not safe to fork.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Runs make millions of short-lived objects and few cycles.
    gc.set_threshold(50_000)
    # A cancelled CI job keeps its findings, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(conformance.main(prog_name="conformance", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        _print_error(error.format_message())
    except ConformanceError as error:
        _print_error(str(error))
    except click.Abort:
        _print_error("interrupted")
    except Exception:
        # Python would exit 1, which means a finding.
        sys.excepthook(*sys.exc_info())
    sys.exit(2)


def _print_error(message: str) -> None:
    click.echo(f"error: {' '.join(message.splitlines())}", err=True)
