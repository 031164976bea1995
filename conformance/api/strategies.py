"""Each op's generator as a Hypothesis strategy."""

from random import Random

from hypothesis import strategies as st

from conformance.core.case import Case
from conformance.core.conditions import Condition, check_condition
from conformance.evaluation.case_stream import CaseStream, draw_prepared_case
from conformance.ops import get_op

_MAX_HYPOTHESIS_CHOICES = 300


def cases(
    op: str, *, limits: Condition | None = None, invalid: bool = False
) -> st.SearchStrategy[Case]:
    """The cases that `conformance run` draws for an op, or for "graph".

    `limits` is a condition on the op's features, such as `{"dtype": ["int8", "uint8"]}`. With
    `invalid`, some cases break a constraint, and have `expects_error` set.
    """
    check_condition(limits or {}, get_op(op).feature_types)
    return build_strategy(CaseStream(op, 0, limits or {}, invalid))


def build_strategy(stream: CaseStream) -> st.SearchStrategy[Case]:
    @st.composite
    def draw_case(draw: st.DrawFn) -> Case:
        return draw_prepared_case(stream, _HypothesisRandom(draw)).case

    return draw_case()


class _HypothesisRandom(Random):
    """Hypothesis makes the first choices, and a seed the rest.

    Its simplest choices may lie outside the limits, and the generator would retry them forever.
    """

    def __init__(self, draw: st.DrawFn) -> None:
        super().__init__(0)
        self._draw = draw
        self._choice_count = 0

    def randint(self, a: int, b: int) -> int:
        self._choice_count += 1
        if self._choice_count < _MAX_HYPOTHESIS_CHOICES:
            return self._draw(st.integers(a, b))
        if self._choice_count == _MAX_HYPOTHESIS_CHOICES:
            self.seed(self._draw(st.integers(0, 2**32 - 1)))
        return super().randint(a, b)
