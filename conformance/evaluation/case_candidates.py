"""Single attempts to draw a case within the limits of a stream."""

from random import Random
from typing import TYPE_CHECKING

from conformance.core.case import Case
from conformance.core.conditions import Condition, is_within_limits
from conformance.evaluation.prepared_case import PreparedCase
from conformance.generation.sampler import Sampler
from conformance.generation.strata import Stratum
from conformance.ops import get_op

if TYPE_CHECKING:
    from conformance.evaluation.case_stream import CaseStream


def get_steering_limits(stream: CaseStream) -> Condition:
    """Return the limits of `stream`, with the attributes that it does not take at their default."""
    op = get_op(stream.op)
    return stream.limits | {k: op.defaults[k] for k in stream.unread if k in op.feature_types}


def prepare_candidate(stream: CaseStream, case: Case, intent: str | None) -> PreparedCase | None:
    """Prepare `case`, or return None if it is outside the limits of `stream`."""
    if stream.unread and not get_op(case.op).get_explicit_attrs(case).keys().isdisjoint(
        stream.unread
    ):
        return None
    prepared = PreparedCase(case, intent)
    return prepared if is_within_limits(stream.limits, prepared.features) else None


def draw_candidate(
    stream: CaseStream, random: Random, stratum: Stratum | None = None
) -> PreparedCase | None:
    """Draw one case from `random`, or return None if it is outside the limits of `stream`."""
    sampler = Sampler(random, get_steering_limits(stream), stratum)
    case, intent = get_op(stream.op).draw_case(sampler, with_invalid=stream.with_invalid)
    return prepare_candidate(stream, case, intent)
