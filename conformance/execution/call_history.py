"""The calls that one worker process has served."""

from collections import deque
from dataclasses import dataclass
from itertools import islice

from conformance.core.case import Case
from conformance.evaluation.prepared_case import PreparedCase

_MAX_CALLS = 20_000
_MAX_REQUEST_BYTES = 128 << 20
_MAX_SMALL_REQUEST_BYTES = 4 << 10


@dataclass(slots=True)
class _Call:
    """A `PreparedCase` would also keep the accepted outputs alive."""

    case: Case
    intent: str | None
    request_bytes: int


class CallHistory:
    """The most recent calls of one process.

    Past a total size, the oldest large calls are replaced by a small one. That keeps the number of
    calls, on which a failure can depend.
    """

    def __init__(self) -> None:
        self._calls: deque[_Call] = deque(maxlen=_MAX_CALLS)
        self._large_calls: deque[_Call] = deque()
        self._large_bytes = 0
        self._latest_small_call: _Call | None = None
        self.call_count = 0

    def append(self, prepared: PreparedCase) -> None:
        call = _Call(prepared.case, prepared.intent, len(prepared.encoded_request))
        self._calls.append(call)
        self.call_count += 1
        if call.request_bytes <= _MAX_SMALL_REQUEST_BYTES:
            self._latest_small_call = call if prepared.is_valid else self._latest_small_call
            return
        self._large_calls.append(call)
        self._large_bytes += call.request_bytes
        substitute = self._latest_small_call or call
        while self._large_bytes > _MAX_REQUEST_BYTES:
            oldest = self._large_calls.popleft()
            self._large_bytes -= oldest.request_bytes
            oldest.case, oldest.intent = substitute.case, substitute.intent

    def get_calls_before(self, call_index: int) -> list[PreparedCase]:
        """Return the retained calls that preceded call number `call_index`, oldest first."""
        dropped_count = self.call_count - len(self._calls)
        calls = islice(self._calls, max(call_index - dropped_count, 0))
        return [PreparedCase(call.case, call.intent) for call in calls]
