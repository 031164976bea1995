"""Turns a new finding of a saved run into a known one."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from conformance.backends.catalog import DEFAULT_BACKENDS
from conformance.backends.user.targets import EXEC, canonicalize_target, rebase_target
from conformance.config.settings import Settings
from conformance.core.case import GRAPH
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.execution.session import Session, choose_backends
from conformance.known import KnownFinding
from conformance.results.replay_options import ReplayOptions
from conformance.results.schema import Finding, Results
from conformance.workflows.known_drafting.graph_entry import draft_graph_entry
from conformance.workflows.known_drafting.survey import draft_entry


def find_finding(results: Results, name: str) -> Finding:
    """Return the finding whose id is `name`, or the only new one whose id contains `name`."""
    exact = [finding for finding in results.findings if finding.id == name]
    matches = exact or [finding for finding in results.new_findings if name in finding.id]
    if len(matches) > 1:
        raise ConformanceError(f"{name!r} is part of {', '.join(each.id for each in matches)}")
    if not matches and not results.new_findings:
        raise ConformanceError(f"unknown finding {name!r}; these results have no new finding")
    if not matches:
        raise make_unknown_name_error(
            "finding", name, [finding.id for finding in results.new_findings]
        )
    return matches[0]


def create_entry(
    finding: Finding, results: Results, settings: Settings, path: Path
) -> tuple[KnownFinding, int]:
    """Return the entry for `finding` in the file `path`, and the number of fitted failures."""
    options = finding.replay or ReplayOptions()
    is_user_kernel = bool(options.impls)
    target = _resolve_user_target(options.impls[0], settings) if is_user_kernel else finding.backend
    settings = replace(
        settings,
        ops=(finding.op,),
        backends=() if is_user_kernel else (target,),
        impls=(target,) if is_user_kernel else (),
        seed=results.seed,
        timeout=max(settings.timeout, options.timeout or 0),
        memory_limit=settings.memory_limit or options.memory_limit,
        known=tuple(each for each in settings.known if each != path or each.exists()),
        shipped_known=options.shipped_known,
        tolerances=results.tolerances,
    )
    (backend,) = choose_backends(settings)
    # An entry for a runtime holds for its other releases too.
    entry_backend = (
        rebase_target(target, Path(), path.parent) if is_user_kernel else backend.base_name
    )
    if is_user_kernel and entry_backend in DEFAULT_BACKENDS:
        entry_backend = backend.name
    with Session([backend], settings) as session:
        if finding.op == GRAPH:
            return draft_graph_entry(session, finding, results, entry_backend)
        return draft_entry(session, finding, results, entry_backend)


def _resolve_user_target(recorded: str, settings: Settings) -> str:
    """Return the `--impl` target `recorded`, or that of `settings` if its file is missing."""
    matching = (
        each
        for each in settings.impls
        if canonicalize_target(each, Path()) == canonicalize_target(recorded, Path())
    )
    if target := next(matching, None):
        return target
    if recorded.endswith(".py") and not os.path.exists(recorded) and len(settings.impls) == 1:
        return settings.impls[0]
    if recorded.startswith(EXEC):
        # A results file is untrusted, so a command in it runs only if `--impl` names it.
        raise ConformanceError(f"name the program to run: add --impl {shlex.quote(recorded)}")
    return recorded
