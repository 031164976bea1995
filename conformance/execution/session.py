"""The backends of one run, with their workers and known findings."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Self

from conformance.backends.catalog import DEFAULT_BACKENDS, Backend, get_backend, parse_name
from conformance.backends.user.backend import make_user_backend
from conformance.config.settings import Settings
from conformance.core.case import GRAPH
from conformance.core.outcome import Outcome
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.prepared_case import PreparedCase, PreparedGraph
from conformance.evaluation.verdict import Verdict
from conformance.execution.circuit_breaker import CircuitBreaker
from conformance.execution.model_builder import connect_builder, get_builder_backend
from conformance.execution.processes import ForkServer
from conformance.execution.worker import Worker
from conformance.faults.conventions import apply_conventions
from conformance.known import SHIPPED, KnownFinding, load_known
from conformance.known.bounds import draw_sample, find_loose_bound, find_missing_bound
from conformance.oracle.comparison import Discrepancy

# Unless they are named, these run only graphs: for one op, they repeat `tf` and `litert`.
GRAPH_BACKENDS = ("tf-graph", "litert-converted")


def runs_only_graphs(name: str, settings: Settings) -> bool:
    return name in GRAPH_BACKENDS and not settings.backends


def choose_backends(
    settings: Settings, *, or_default: bool = True, with_graphs: bool = False
) -> list[Backend]:
    """Return the backends of `settings`.

    Args:
        settings: Names the backends and the users' implementations.
        or_default: Whether to return the default backends if it names none.
        with_graphs: Whether the default includes `GRAPH_BACKENDS` when graphs are selected.
    """
    has_graphs = with_graphs and GRAPH in (settings.ops or [GRAPH])
    defaults = (*DEFAULT_BACKENDS, *(GRAPH_BACKENDS if has_graphs else ()))
    names = settings.backends or (defaults if or_default and not settings.impls else ())
    # Getting a backend may install it, which a typo in a later name should not cost.
    for name in names:
        parse_name(name)
    users = [make_user_backend(each, settings.timeout, settings.python) for each in settings.impls]
    chosen = [*map(get_backend, names), *users]
    return list({backend.name: backend for backend in chosen}.values())


class Session:
    """The workers of `backends`, and the known findings of `settings`.

    Use it as a context manager, which stops every process that it starts.
    """

    def __init__(self, backends: Sequence[Backend], settings: Settings) -> None:
        self.settings = settings
        self.start_time = time.monotonic()
        self.backends = {backend.name: backend for backend in backends}
        self.workers: dict[str, Worker] = {}
        self._builders: list[Worker] = []
        # Per (op, backend).
        self.breakers: defaultdict[tuple[str, str], CircuitBreaker] = defaultdict(CircuitBreaker)
        # (id, backend) of the entries whose witness passes; they excuse nothing there.
        self.fixed: frozenset[tuple[str, str]] = frozenset()
        self.known = load_known([*(SHIPPED if settings.shipped_known else ()), *settings.known])
        self._unchecked_ids = {e.id for e in self.known if e.is_shipped and find_missing_bound(e)}
        # Per (op, backend).
        self._entries: dict[tuple[str, str], list[KnownFinding]] = {}
        # Per (op, backend) and per (id, backend).
        self._samples: dict[tuple[str, str], list[PreparedCase]] = {}
        self._unbounded_reasons: dict[tuple[str, str], str | None] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        fork_servers: dict[object, ForkServer] = {}

        def create_worker(backend: Backend) -> Worker:
            key = backend.python, backend.preload, backend.environment
            if key not in fork_servers:
                fork_servers[key] = ForkServer(*key)
                cleanup.callback(fork_servers[key].close)
            settings = self.settings
            worker = Worker(backend, fork_servers[key], settings.timeout, settings.memory_limit)
            cleanup.callback(worker.stop)
            return worker

        with ExitStack() as cleanup:
            self.workers = {name: create_worker(each) for name, each in self.backends.items()}
            for name, worker in self.workers.items():
                if worker.backend.may_run_models and worker.handshake.model_format:
                    builder = create_worker(get_builder_backend(worker.handshake.model_format))
                    self._builders.append(builder)
                    connect_builder(worker, builder)
                    self.backends[name] = worker.backend
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def stop_workers(self) -> None:
        for worker in (*self.workers.values(), *self._builders):
            worker.stop()

    def get_tolerance(self, prepared: PreparedCase) -> float:
        return self.settings.tolerances.get(f"{prepared.op.name}:{prepared.features['dtype']}", 0)

    def get_affected_backends(self, entry: KnownFinding) -> list[str]:
        return [name for name, backend in self.backends.items() if entry.applies_to(backend)]

    def get_sample(self, op: str, name: str) -> list[PreparedCase]:
        """The cases of `op` on which the bounds of entries for backend `name` are measured."""
        if (op, name) not in self._samples:
            self._samples[op, name] = draw_sample(op, self.workers[name].handshake.ops.get(op))
        return self._samples[op, name]

    def get_unbounded_reason(self, entry: KnownFinding, name: str) -> str | None:
        """Why a user's `entry` excuses only its witness on backend `name`, if it does."""
        if entry.is_shipped or entry.pinned:
            return None
        if (key := (entry.id, name)) not in self._unbounded_reasons:
            self._unbounded_reasons[key] = find_loose_bound(entry, self.get_sample(entry.op, name))
        return self._unbounded_reasons[key]

    def get_unsupported_reason(self, name: str, prepared: PreparedCase) -> str | None:
        """Why backend `name` is not checked on `prepared`, if it is not."""
        reason = self.workers[name].handshake.get_unsupported_reason(prepared)
        return reason or self._get_unchecked_reason(name, prepared)

    def _get_unchecked_reason(self, name: str, prepared: PreparedCase) -> str | None:
        """Where a shipped fault makes the output arbitrary, no second fault is detectable."""
        if isinstance(prepared, PreparedGraph):
            reasons = (self._get_unchecked_reason(name, each) for each in prepared.node_cases)
            return next(filter(None, reasons), None)
        for entry in self._iter_covering_entries(
            name, prepared, lambda e: e.id in self._unchecked_ids
        ):
            if not entry.is_witness(prepared):
                return _format_unchecked_reason(entry)
        return None

    def judge_outcome(self, name: str, prepared: PreparedCase, outcome: Outcome) -> Verdict:
        """Return the verdict of `outcome` on the backend `name`, given the known findings."""
        if outcome.status == "unsupported" and self.backends[name].may_decline:
            return Verdict("unsupported", reason=outcome.message)
        if reason := self._get_unchecked_reason(name, prepared):
            return Verdict("unsupported", reason=reason)
        if outcome.status == "skipped" or (prepared.is_valid and prepared.accepted is None):
            return Verdict("skipped", outcome)
        conventions = self.workers[name].handshake.get_conventions(prepared.op.name)
        prepared = apply_conventions(prepared, conventions)
        discrepancy = judge_outcome(prepared, outcome, self.get_tolerance(prepared))
        if discrepancy is None:
            return Verdict("passed", outcome)
        entry = self.find_matching_entry(name, prepared, outcome, discrepancy)
        if entry is None:
            return Verdict("failed", outcome, discrepancy)
        # A graph with such a pattern runs, since its other nodes can still be checked.
        if entry.id in self._unchecked_ids and not entry.is_witness(prepared):
            return Verdict("unsupported", outcome, discrepancy, _format_unchecked_reason(entry))
        return Verdict("known", outcome, discrepancy, entry.id)

    def find_matching_entry(
        self, name: str, prepared: PreparedCase, outcome: Outcome, discrepancy: Discrepancy
    ) -> KnownFinding | None:
        """The first entry that excuses `discrepancy` of `outcome` on the backend `name`."""
        for entry in self._iter_covering_entries(name, prepared):
            if entry.matches_failure(prepared, outcome, discrepancy, self.get_tolerance(prepared)):
                return entry
        return None

    def find_covering_entries(self, name: str, prepared: PreparedCase) -> list[KnownFinding]:
        """The entries whose condition or pattern `prepared` meets on the backend `name`."""
        return list(self._iter_covering_entries(name, prepared))

    def is_known_to_crash_on(self, name: str, prepared: PreparedCase) -> bool:
        """Whether a known crash covers `prepared`, which may corrupt memory even if it passes."""
        return any(
            self._iter_covering_entries(name, prepared, lambda entry: "crash" in entry.kinds)
        )

    def find_known_losses(self, name: str, prepared: PreparedCase) -> list[KnownFinding]:
        """The entries of kind `crash` or `hang` that cover `prepared` on the backend `name`."""
        return list(self._iter_covering_entries(name, prepared, _is_loss))

    def get_known_timeout(self, name: str, prepared: PreparedCase) -> float | None:
        """The shorter timeout of a case that may hang in a known way."""
        entries = self._iter_covering_entries(name, prepared, lambda entry: bool(entry.timeout))
        return next((min(entry.timeout or 0, self.settings.timeout) for entry in entries), None)

    def _iter_covering_entries(
        self, name: str, prepared: PreparedCase, predicate: Callable[[KnownFinding], bool] = bool
    ) -> Iterator[KnownFinding]:
        """Yield the entries that satisfy `predicate` and cover `prepared` on the backend `name`."""
        op, backend = prepared.op.name, self.backends[name]
        if (op, name) not in self._entries:
            self._entries[op, name] = [
                e for e in self.known if e.op == op and e.applies_to(backend)
            ]
        for entry in self._entries[op, name]:
            if (
                predicate(entry)
                and (entry.id, name) not in self.fixed
                and entry.covers_case(prepared)
                and (not self.get_unbounded_reason(entry, name) or entry.is_witness(prepared))
            ):
                yield entry


def _format_unchecked_reason(entry: KnownFinding) -> str:
    return f"not checked, since the known fault {entry.id} leaves the output undefined"


def _is_loss(entry: KnownFinding) -> bool:
    return "crash" in entry.kinds or "hang" in entry.kinds
