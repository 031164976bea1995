"""Options that are spelled the same in every command, and the settings that they make."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from conformance.config.settings import SETTING_SPECS, Settings
from conformance.core.errors import ConformanceError


def _make_option(name: str) -> Callable[[Any], Any]:
    """The click option for the field `name` of `Settings`. Its value is None unless it is given."""
    spec = SETTING_SPECS[name]

    def parse_value(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return None if value in (None, (), False) else spec.parse(value)
        except ConformanceError as error:
            raise click.BadParameter(str(error)) from None

    path_types = {"FILE": click.Path(), "DIR": click.Path(file_okay=False)}
    return click.option(
        f"--{spec.key}",
        name,
        type=path_types.get(spec.metavar or ""),
        is_flag=spec.metavar is None,
        multiple=spec.multiple,
        metavar=spec.metavar,
        help=spec.help,
        callback=parse_value,
    )


def _load_plugins(context: click.Context, parameter: click.Parameter, targets: Any) -> None:
    from conformance.config.pyproject import load_configured_plugins

    try:
        load_configured_plugins(Path.cwd(), targets)
    except ConformanceError as error:
        raise PluginError(str(error)) from None


class PluginError(click.BadParameter):
    """A plugin did not load. The message names it, and it may not come from the option."""

    def format_message(self) -> str:
        return self.message


def add_plugin_option(command: click.Command) -> None:
    """Give `command`, or each subcommand, `--plugin`. It takes effect before the other options."""
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_plugin_option(subcommand)
        return
    spec = SETTING_SPECS["plugins"]
    click.option(
        f"--{spec.key}",
        multiple=True,
        metavar=spec.metavar,
        help=spec.help,
        is_eager=True,
        expose_value=False,
        callback=_load_plugins,
    )(command)


# What every command that judges backends takes.
JUDGING_OPTIONS = (
    "backends",
    "impls",
    "python",
    "timeout",
    "memory_limit",
    "jobs",
    "known",
    "shipped_known",
    "tolerances",
    "out",
)


def add_options(*names: str) -> Callable[[Any], Any]:
    def decorate_command(command: Any) -> Any:
        for name in reversed(names):
            command = _make_option(name)(command)
        return command

    return decorate_command


def build_settings(given: dict[str, Any]) -> Settings:
    """The command line over `[tool.conformance]`, which sets only the names in `given`."""
    from conformance.backends.plugins import get_plugin_targets
    from conformance.config.pyproject import merge_settings, read_project

    stored = {name: value for name, value in read_project(Path.cwd()).items() if name in given}
    settings = Settings(**merge_settings(stored, given), plugins=get_plugin_targets())
    if given.get("python") and not settings.impls:
        raise ConformanceError("--python selects the interpreter for --impl, which is not given")
    return settings
