"""A backend's worker process, replaced whenever it is lost."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from conformance.backends.catalog import Backend, MemoryLimit
from conformance.backends.handshake import Handshake
from conformance.core.errors import ConformanceError
from conformance.core.outcome import Outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.call_history import CallHistory
from conformance.execution.channel import Channel, WorkerLostError
from conformance.execution.circuit_breaker import CircuitBreaker
from conformance.execution.processes import ForkServer, Process
from conformance.execution.timeouts import StallLog, WarmUp
from conformance.worker.protocol import Request, encode_message, encode_request

# Compilers and MLIR contexts cache what they have seen, so a worker is replaced once it has grown.
_RECYCLE_GROWTH = 250 << 20
_FIRST_WINDOW = 8
_QUICK_START_SECONDS = 0.04
# A batch is compiled as a whole; if that is too slow, its cases run one by one.
_BATCH_TIMEOUTS = 3
_ELEMENTS_PER_TIMEOUT = 1 << 18


class Response(NamedTuple):
    """The outcome of one call. `history.get_calls_before(call_index)` is what preceded it."""

    outcome: Outcome
    history: CallHistory
    call_index: int
    # Whether the call ended the process.
    is_loss: bool = False
    # How long the reply was awaited.
    seconds: float = 0.0


class Worker:
    """`timeout` is in seconds per case. `memory_limit`, in bytes, overrides the backend's."""

    def __init__(
        self,
        backend: Backend,
        fork_server: ForkServer,
        timeout: float,
        memory_limit: int | None = None,
    ) -> None:
        self.backend = backend
        self.timeout = timeout
        self.start_seconds = 0.0
        self.warm_up = WarmUp(backend.warm_up_timeouts * timeout)
        self.stalls = StallLog()
        self._fork_server = fork_server
        self._memory_limit = MemoryLimit(memory_limit) if memory_limit else backend.memory_limit
        self._handshake: Handshake | None = None
        self._make_requests: Callable[[Sequence[PreparedCase]], list[Request]] | None = None
        self._reset_process_state()

    def _reset_process_state(self) -> None:
        self.history = CallHistory()
        self._channel: Channel | None = None
        self._warm_ops: set[str] = set()
        self._base_memory = 0
        self._warm_memory: int | None = None

    @property
    def handshake(self) -> Handshake:
        if self._handshake is None:
            self._start_process()
        assert self._handshake
        return self._handshake

    def translate_requests(
        self, make_requests: Callable[[Sequence[PreparedCase]], list[Request]], handshake: Handshake
    ) -> None:
        """Send `make_requests(cases)` in place of cases, and declare `handshake` from now on."""
        self._make_requests, self._handshake = make_requests, handshake

    @contextmanager
    def open_sibling(self) -> Iterator[Worker]:
        """A worker of the same backend with a process of its own, which starts on first use."""
        sibling = copy.copy(self)
        sibling._reset_process_state()
        try:
            yield sibling
        finally:
            sibling.stop()

    def run(
        self, prepared_cases: Sequence[PreparedCase], *, timeout: float | None = None
    ) -> list[Outcome]:
        """One outcome per case. A case that loses the process affects no other case."""
        return [
            response.outcome for response in self.stream_responses(prepared_cases, timeout=timeout)
        ]

    def stream_responses(
        self,
        prepared_cases: Sequence[PreparedCase],
        *,
        timeout: float | None = None,
        breaker: CircuitBreaker | None = None,
    ) -> Iterator[Response]:
        """One response per case, in order.

        Args:
            prepared_cases: The cases.
            timeout: Seconds per case, in place of the worker's timeout.
            breaker: Skips cases and shortens the timeout. The caller may update it after a
                response that is a loss, and the update applies to the next case.
        """
        index, window = 0, len(prepared_cases)
        # The cases of a lost batch, up to this index, run one by one.
        unbatched_end, unbatched_seconds, batch_loss = 0, 0.0, None
        while index < len(prepared_cases):
            if breaker and breaker.should_skip(prepared_cases[index]):
                yield Response(Outcome("skipped"), self.history, self.history.call_count)
                index += 1
                continue
            if index < unbatched_end:
                groups = [[prepared_cases[index]]]
            else:
                batch = self.handshake.batch
                groups = _group_cases(
                    prepared_cases[index : index + max(window, batch)], batch, breaker
                )
            limit = timeout or (breaker.get_timeout(self.timeout) if breaker else self.timeout)
            responses, lost_group = self._run_groups(groups, limit)
            # What was queued behind a loss is sent again, so queue less while losses are many.
            window = _FIRST_WINDOW if lost_group else min(2 * window, len(prepared_cases))
            if len(lost_group) > 1:
                batch_loss, unbatched_seconds = responses.pop(), 0.0
                unbatched_end = index + len(responses) + len(lost_group)
            elif lost_group:
                batch_loss = None
            elif batch_loss and index < unbatched_end:
                unbatched_seconds += responses[0].seconds
                is_last = index + 1 == unbatched_end
                if is_last and not self._is_due_to_batch_size(batch_loss, unbatched_seconds):
                    # No single case repeats the loss, so the batch's last case reports it.
                    responses = [batch_loss]
            index += len(responses)
            yield from responses
        if self._channel and len(prepared_cases) > 1:
            self._recycle_if_grown(self._channel.process)

    def _is_due_to_batch_size(self, loss: Response, unbatched_seconds: float) -> bool:
        """Whether a batch only exceeded a per-case limit, given its cases' time one by one."""
        if loss.outcome.status == "hang":
            return self.backend.compiles or unbatched_seconds > loss.seconds / 2
        return loss.outcome.signal == "memory"

    def run_as_warm_up(self, prepared: PreparedCase) -> Response:
        """Run `prepared` with the full warm-up allowance, and record whether its op needed it."""
        (response,), _ = self._run_warm_up([prepared], self.timeout, self.warm_up.max_seconds)
        if response.seconds > self.timeout and not response.is_loss:
            self.warm_up.recompiling_ops.add(prepared.op.name)
        return response

    def export_model(self, prepared: PreparedCase) -> bytes | None:
        """The .tflite model or StableHLO module of a case; None if the backend has none for it."""
        return self._request_export(prepared, "model") if self.handshake.export_suffix else None

    def export_program(self, prepared: PreparedCase) -> str | None:
        """Python source that runs a case without the suite; only Python workers have any."""
        source = (
            self._request_export(prepared, "program")
            if "module" in self.backend.launch_spec
            else None
        )
        return None if source is None else source.decode()

    def _request_export(self, prepared: PreparedCase, export_kind: str) -> bytes | None:
        if self.handshake.get_unsupported_reason(prepared):
            return None
        channel = self._channel or self._start_process()
        (request,) = self._make_requests([prepared]) if self._make_requests else [prepared.request]
        channel.send([encode_request(request, export=export_kind)])
        try:
            content = channel.read_outcome(self.timeout).output
        except WorkerLostError:
            self.stop()
            return None
        return None if content is None else content.tobytes()

    @property
    def starts_quickly(self) -> bool:
        return self.start_seconds < _QUICK_START_SECONDS

    def ensure_fresh_process(self) -> None:
        """Replace the process unless it has served no call."""
        if self.history.call_count:
            self.stop()

    def stop(self) -> None:
        if self._channel:
            self._channel.process.close()
        self._reset_process_state()

    def _recycle_if_grown(self, process: Process) -> None:
        if not self.backend.keeps_process:
            if process.measure_memory(with_children=False) - self._base_memory > _RECYCLE_GROWTH:
                self.stop()
            return
        # The limit applies per batch, so that a cache that grows slowly is not a crash.
        self._base_memory = process.measure_memory()
        self._warm_memory = self._warm_memory or self._base_memory
        if self._base_memory - self._warm_memory > self._memory_limit.max_bytes // 2:
            self.stop()

    def _run_groups(
        self, groups: list[list[PreparedCase]], timeout: float
    ) -> tuple[list[Response], list[PreparedCase]]:
        """Like `_send_and_receive`, but runs only the first group if that may need to warm up."""
        op = groups[0][0].op.name
        allowance = self.warm_up.get_allowance(
            op, is_warm=op in self._warm_ops, may_measure=timeout >= self.timeout
        )
        if allowance:
            return self._run_warm_up(groups[0], timeout, allowance)
        return self._send_and_receive(groups, timeout)

    def _run_warm_up(
        self, group: list[PreparedCase], timeout: float, allowance: float
    ) -> tuple[list[Response], list[PreparedCase]]:
        """A call may exceed `timeout` by `allowance` if its immediate repetition does not."""
        responses, lost_group = self._send_and_receive([group], timeout + allowance)
        op, seconds = group[0].op.name, max(response.seconds for response in responses)
        if not lost_group and seconds > timeout * _scale_timeout(group):
            repeated, lost_group = self._send_and_receive([group], timeout)
            responses = repeated if lost_group else responses
        if not lost_group:
            self.warm_up.longest_seconds = max(self.warm_up.longest_seconds, seconds)
        # A refusal may precede the compilation, so it measures nothing.
        if any(response.outcome.status == "ok" for response in responses):
            self._warm_ops.add(op)
            self.warm_up.measured_ops.add(op)
        elif responses[-1].outcome.status == "hang" and allowance == self.warm_up.max_seconds:
            self.warm_up.measured_ops.add(op)
        return responses, lost_group

    def _send_and_receive(
        self, groups: list[list[PreparedCase]], timeout: float
    ) -> tuple[list[Response], list[PreparedCase]]:
        """The responses, and the group that lost the process, which has one response, or []."""
        channel = self._channel or self._start_process()
        if self._make_requests:
            requests = self._make_requests([prepared for group in groups for prepared in group])
            channel.send(map(encode_request, requests))
        else:
            channel.send(message for group in groups for message in _encode_group(group))
        element_count = max(prepared.features["elements"] for group in groups for prepared in group)
        channel.limit_growth(self._base_memory, self._memory_limit.compute_bytes(element_count))
        history = self.history
        responses: list[Response] = []
        for group in groups:
            first_index, start_time = history.call_count, time.monotonic()
            for prepared in group:
                history.append(prepared)
            limit = timeout * (_BATCH_TIMEOUTS if len(group) > 1 else 1) * _scale_timeout(group)
            try:
                outcomes = [channel.read_outcome(limit) for _ in group]
            except WorkerLostError as lost:
                self.stop()
                seconds = time.monotonic() - start_time
                loss = Response(lost.outcome, history, history.call_count - 1, True, seconds)
                return [*responses, loss], group
            seconds = time.monotonic() - start_time
            responses += [
                Response(outcome, history, call_index, False, seconds)
                for call_index, outcome in enumerate(outcomes, first_index)
            ]
        return responses, []

    def _start_process(self) -> Channel:
        backend = self.backend
        try:
            process = Process(self._fork_server, backend.launch_spec, backend.start_timeout)
            self._channel = channel = Channel(process)
            started = time.monotonic()
            handshake = channel.read_handshake(backend.start_timeout)
            if self._handshake is None or handshake.error:
                handshake.check_declarations()
        except (ConformanceError, WorkerLostError) as error:
            self.stop()
            reason = (
                _explain_start_failure(error, backend)
                if isinstance(error, WorkerLostError)
                else error
            )
            raise ConformanceError(f"{backend.name} did not start: {reason}") from None
        self._handshake = self._handshake or handshake
        self.start_seconds = time.monotonic() - started
        self._base_memory = process.measure_memory(with_children=False)
        return channel


def _scale_timeout(group: Sequence[PreparedCase]) -> int:
    """Return the factor on the timeout of `group`, so that a slow kernel may take a large case."""
    return 1 + int(max(each.features["elements"] for each in group)) // _ELEMENTS_PER_TIMEOUT


def _explain_start_failure(lost: WorkerLostError, backend: Backend) -> str:
    if lost.outcome.status != "hang":
        reason = f"before its handshake it {lost}"
    elif "command" in backend.launch_spec:
        reason = f"it sent no handshake: it {lost}; a program must flush its output"
    else:
        reason = f"it is still loading: it {lost}"
    last_line = (lost.outcome.log or "").rpartition("\n")[2]
    return reason + (f"; its log ends: {last_line}" if last_line else "")


def _group_cases(
    prepared_cases: Sequence[PreparedCase], batch: int, breaker: CircuitBreaker | None
) -> list[list[PreparedCase]]:
    """Runs of up to `batch` valid cases; an invalid one would fail the compile of the rest."""
    groups: list[list[PreparedCase]] = []
    for prepared in prepared_cases:
        if breaker and breaker.should_skip(prepared):
            break
        if groups and len(groups[-1]) < batch and prepared.is_valid and groups[-1][0].is_valid:
            groups[-1].append(prepared)
        else:
            groups.append([prepared])
    return groups


def _encode_group(group: list[PreparedCase]) -> list[bytes]:
    requests = [prepared.encoded_request for prepared in group]
    return [encode_message({"batch": len(group)}), *requests] if len(group) > 1 else requests
