"""The plugin's settings: its command line, over pytest's own file, over `[tool.conformance]`."""

from dataclasses import replace
from typing import Any, NamedTuple

import pytest

from conformance.config.pyproject import load_configured_plugins, merge_settings, read_project
from conformance.config.settings import SETTING_SPECS, Settings
from conformance.core.errors import ConformanceError

# Where the xdist controller leaves its seed, so that `random` is one seed for all.
SEED_KEY = "conformance_seed"

_SPEC_BY_OPTION = {
    f"--conformance-{spec.key}": (name, spec)
    for name, spec in SETTING_SPECS.items()
    if spec.in_pytest
}


class Options(NamedTuple):
    settings: Settings
    # Cases for a backend that compiles each one, if not as many as for the others.
    compiled_cases: int | None


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("conformance", "op conformance")
    for option, (_, spec) in _SPEC_BY_OPTION.items():
        details: dict[str, Any] = {"action": "store_true"}
        if spec.metavar:
            details = {"action": "append" if spec.multiple else "store", "metavar": spec.metavar}
        group.addoption(option, default=None, help=spec.help, **details)
    parser.addini("conformance_cases", "cases per op and backend")
    parser.addini("conformance_compiled_cases", "cases per op on a backend that compiles each one")


def read_options(config: pytest.Config) -> Options:
    load_configured_plugins(config.rootpath, config.getoption("--conformance-plugin") or ())
    given = {}
    for option, (name, spec) in _SPEC_BY_OPTION.items():
        if (value := config.getoption(option)) is not None:
            try:
                given[name] = spec.parse(value)
            except ConformanceError as error:
                raise ConformanceError(f"{option}: {error}") from None
    stored = merge_settings(
        read_project(config.rootpath), {"cases": _read_ini_count(config, "conformance_cases")}
    )
    settings = Settings(**merge_settings(stored, given))
    seed = getattr(config, "workerinput", {}).get(SEED_KEY, settings.seed)
    return Options(
        # xdist spreads the work, and a time limit would hold for each test.
        replace(settings, seed=seed, jobs=1, seconds=None),
        None if "cases" in given else _read_ini_count(config, "conformance_compiled_cases"),
    )


def _read_ini_count(config: pytest.Config, name: str) -> int | None:
    text = config.getini(name)
    if text and not (text.isdecimal() and int(text)):
        raise ConformanceError(
            f"{config.inipath}: {name}: expected a positive integer, got {text!r}"
        )
    return int(text) if text else None
