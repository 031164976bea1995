"""Computes the new files of a golden set, and their differences from the old ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from conformance.core.case import GRAPH, Case
from conformance.core.errors import ConformanceError
from conformance.evaluation.case_files import format_json_line, read_cases
from conformance.evaluation.case_format import decode_case, encode_case
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.session import Session
from conformance.faults import get_fault_models
from conformance.runner.graph_support import build_graph_support
from conformance.runner.jobs import Jobs
from conformance.runner.run import Progress
from conformance.workflows.golden.confirmation import DisagreementError, OutputConfirmer
from conformance.workflows.golden.graph_selection import select_graphs
from conformance.workflows.golden.provenance import (
    compute_case_id,
    format_generated_origin,
    is_confirmed,
    is_generated,
)
from conformance.workflows.golden.selection import CaseSelector
from conformance.workflows.golden.store import (
    FORMAT,
    MANIFEST,
    GoldenSet,
    Manifest,
    Record,
    compute_checksum,
    get_file_name,
    prepare_golden_case,
)

_SEED = 0
# Larger cases are too costly to keep and to shrink to the size of a stored case.
_MAX_DRAWN_ELEMENTS = 30_000
_DRAWS, _GRAPH_DRAWS = 4000, 1000


@dataclass
class Draft:
    """The new file of one op. `old` and `new` map case ids to lines."""

    op: str
    old: dict[str, str]
    new: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    # The ids of users' cases that no backend confirms. They are kept unchanged.
    unconfirmed: list[str] = field(default_factory=list)
    disagreement: Case | None = None

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.new.values())

    def list_changes(self) -> dict[str, list[str]]:
        return {
            "added": [key for key in self.new if key not in self.old],
            "removed": [key for key in self.old if key not in self.new],
            "changed": [key for key, line in self.new.items() if self.old.get(key, line) != line],
        }


class Regeneration:
    """Regenerates the files of `ops` in `golden`, as a snapshot if `kernel` is given.

    The constructor reads the old set, so that a damaged file fails before any case runs.
    """

    def __init__(self, golden: GoldenSet, ops: Sequence[str], kernel: str | None) -> None:
        self._golden, self._kernel = golden, kernel
        self._old_texts = golden.read_files([MANIFEST, *map(get_file_name, ops)])
        self._records: dict[str, Record] = {}
        if golden.has_file(MANIFEST):
            manifest = golden.read_manifest()
            self._records = manifest.ops
            if manifest.snapshot_of and not kernel:
                raise ConformanceError(
                    f"{golden.directory} is a snapshot of {manifest.snapshot_of}; pass --impl"
                )
            if kernel and not manifest.snapshot_of:
                raise ConformanceError(
                    f"{golden.directory} holds the reference outputs; "
                    "a snapshot needs a directory of its own, named with --dir"
                )
        self._old_cases = {
            op: read_cases(golden.get_path(get_file_name(op)))
            if (self._old_texts[get_file_name(op)] or "").strip()
            else []
            for op in ops
        }

    def create_drafts(
        self, session: Session, ops: Sequence[str], progress: Progress
    ) -> list[Draft]:
        progress.start_stage("ops", len(ops))
        # A job must not inherit a worker's pipes.
        session.stop_workers()
        drafts = {}
        with Jobs(min(session.settings.jobs, len(ops)), (session, self._old_cases)) as pool:
            for op, draft in pool.map(_create_draft, ops):
                drafts[op] = draft
                progress.advance(1, int(draft.disagreement is not None))
        return [drafts[op] for op in ops]

    def write_drafts(self, drafts: Sequence[Draft], tolerances: dict[str, float]) -> None:
        records = dict(self._records)
        for draft in drafts:
            budgets = {
                key: budget
                for key, budget in sorted(tolerances.items())
                if budget and key.startswith(f"{draft.op}:")
            }
            records[draft.op] = Record(
                len(draft.new),
                compute_checksum(draft.text),
                draft.versions,
                budgets if self._kernel else {},
            )
        manifest = Manifest(
            format=FORMAT, snapshot_of=self._kernel, ops=dict(sorted(records.items()))
        )
        texts = {get_file_name(draft.op): draft.text for draft in drafts}
        texts[MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest)).decode() + "\n"
        self._golden.replace_files(texts, self._old_texts)


def _create_draft(state: tuple[Session, dict[str, list[Case]]], op: str) -> Draft:
    session, old_cases = state
    confirmer = OutputConfirmer(session)
    draft = Draft(op, {compute_case_id(case): _format_case_line(case) for case in old_cases[op]})
    try:
        drawn = _select_generated_cases(session, confirmer, op)
        if all(case.expected is None for case in drawn.values()):
            raise ConformanceError(f"no {op} case is confirmed by {', '.join(session.backends)}")
        lines = {key: _format_case_line(drawn[key]) for key in sorted(drawn)}
        for case in old_cases[op]:
            if not is_generated(case):
                golden = confirmer.confirm_case(
                    prepare_golden_case(_strip_snapshot_output(case, confirmer.kernel))
                )
                lines[compute_case_id(case)] = _format_case_line(golden or case)
                if golden is None:
                    draft.unconfirmed.append(compute_case_id(case))
    except DisagreementError as error:
        draft.disagreement = error.case
        return draft
    draft.new, draft.versions = lines, dict(sorted(confirmer.versions.items()))
    return draft


def _strip_snapshot_output(case: Case, kernel: str | None) -> Case:
    """Return a user's `case` without the output that an earlier snapshot stored."""
    return replace(case, expected=None, atol=None) if kernel and is_confirmed(case) else case


def _select_generated_cases(
    session: Session, confirmer: OutputConfirmer, op: str
) -> dict[str, Case]:
    if not any(worker.handshake.has_op(op) for worker in session.workers.values()):
        return {}
    kernel = confirmer.kernel
    stream = CaseStream(op, _SEED)
    if kernel and op == GRAPH:
        stream = CaseStream(op, _SEED, graph_support=build_graph_support(session, kernel))
    elif kernel:
        stream = session.workers[kernel].handshake.ops[op].create_stream(op, _SEED)
    prepared_cases = map(stream.get_case, range(_GRAPH_DRAWS if op == GRAPH else _DRAWS))
    drawn = [
        prepared
        for prepared in prepared_cases
        if prepared.features["elements"] <= _MAX_DRAWN_ELEMENTS
        and (not kernel or confirmer.is_supported(kernel, prepared))
    ]
    selected: dict[str, Case] = {}

    def try_add_case(prepared: PreparedCase) -> bool:
        # Backends run the case as it will be read back, without its NaN payloads.
        case = decode_case(encode_case(prepared.case))
        if compute_case_id(case) in selected:
            return False
        golden = confirmer.confirm_case(
            PreparedCase(replace(case, source=format_generated_origin(case)), prepared.intent)
        )
        if golden:
            selected[compute_case_id(case)] = golden
        return golden is not None

    if op == GRAPH:
        select_graphs(drawn, try_add_case)
    else:
        CaseSelector(drawn, try_add_case, confirmer.is_cheap).select_cases(get_fault_models(op))
    return selected


def _format_case_line(case: Case) -> str:
    return format_json_line(encode_case(case))
