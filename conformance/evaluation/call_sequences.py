"""Call sequences: runs of consecutive cases that differ in one property.

They expose state that a kernel keeps between calls, such as a cache with an incomplete key. A near
copy is made by changing one of the random draws of a case and running the op's generator again, or
by one of the edits in `case_edits`. Both work for any op, and keep to the same limits.
"""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from conformance.core.case import Case
from conformance.evaluation.case_candidates import draw_candidate, prepare_candidate
from conformance.evaluation.case_edits import edit_attribute, edit_axis_length, edit_elements
from conformance.evaluation.prepared_case import PreparedCase

if TYPE_CHECKING:
    from conformance.evaluation.case_stream import CaseStream

# The lengths of the consecutive sequences of a block. Length 1 is an independent case.
_BLOCK = (1, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 2, 1, 1, 1, 3)
_POSITIONS = [(position, length) for length in _BLOCK for position in range(length)]
# B is a near copy of A, and C of B. A lowercase letter is an invalid variant of that case.
_PATTERNS = {
    2: ("AB",) * 15 + ("AA",),
    3: ("ABA", "ABC", "ABC", "AaA", "AaB", "Aaa", "AbB"),
}
_MAX_MUTATIONS, _MAX_INVALIDATIONS, _MAX_ATTEMPTS = 12, 4, 5000
_MAX_ELEMENTS = 20_000
_EDIT_SHARE, _MAX_EDITS = 0.6, 6
_EDITS = (*[edit_attribute] * 2, edit_elements, edit_axis_length)
# Most draws change only these, so a near copy that differs in one is accepted with this chance.
_ACCEPTANCE = {"values": 0.3, "lowering": 0.05}

_latest_sequence: dict[tuple[str, int], list[PreparedCase]] = {}


class SequencePosition(NamedTuple):
    """Where a case index lies.

    Attributes:
        position: How many cases of its sequence precede it.
        length: The length of its sequence; 1 for an independent case.
        independent_index: How many independent cases precede it.
    """

    position: int
    length: int
    independent_index: int


def locate_case(index: int) -> SequencePosition:
    """Return the sequence position of case number `index` of a stream."""
    block, offset = divmod(index, len(_POSITIONS))
    independent_index = block * _BLOCK.count(1) + _POSITIONS[:offset].count((0, 1))
    return SequencePosition(*_POSITIONS[offset], independent_index)


def _draw_int(random: Random, low: int, high: int) -> int:
    """Only `random()` is promised to be stable across Python releases."""
    return low + int(random.random() * (high - low + 1))


class _Draw(NamedTuple):
    low: int
    high: int
    value: int


class _ReplayingRandom(Random):
    """Records its draws. It repeats the values of `script`, and then takes them from `source`."""

    def __init__(self, source: Random, script: Sequence[_Draw] = ()) -> None:
        self._source, self._script = source, script
        self.draws: list[_Draw] = []

    def randint(self, a: int, b: int) -> int:
        index = len(self.draws)
        value = self._script[index].value if index < len(self._script) else a - 1
        if not a <= value <= b:
            value = _draw_int(self._source, a, b)
        self.draws.append(_Draw(a, b, value))
        return value


class _RecordedCase(NamedTuple):
    prepared: PreparedCase
    draws: list[_Draw]


def get_sequence_case(stream: CaseStream, index: int) -> PreparedCase | None:
    """Return case `index` of `stream`; None if it is independent, or no case fits the limits."""
    position, length, _ = locate_case(index)
    if length == 1:
        return None
    # Consecutive indexes share a sequence, so the latest one is cached.
    if (key := (repr(stream), index - position)) not in _latest_sequence:
        random = Random(f"{stream.seed}:{stream.op}:sequence:{index - position}")
        _latest_sequence.clear()
        _latest_sequence[key] = _draw_sequence(stream, random, length)
    sequence = _latest_sequence[key]
    return sequence[position] if sequence else None


def _draw_sequence(stream: CaseStream, random: Random, length: int) -> list[PreparedCase]:
    generator = _SequenceGenerator(stream, random)
    first = next(filter(None, (generator.replay_draws(()) for _ in range(_MAX_ATTEMPTS))), None)
    if first is None:
        return []
    patterns = _PATTERNS[length]
    pattern = patterns[_draw_int(random, 0, len(patterns) - 1)]
    cases = {"A": first}
    for previous, name in ("AB", "BC"):
        if name in pattern.upper():
            cases[name] = generator.draw_near_copy(cases[previous])
    for name in sorted(filter(str.islower, set(pattern))):
        cases[name] = generator.draw_invalid_variant(cases[name.upper()])
    return [cases[name].prepared for name in pattern]


def _is_large(prepared: PreparedCase) -> bool:
    return bool(prepared.features["elements"] > _MAX_ELEMENTS)


class _SequenceGenerator:
    def __init__(self, stream: CaseStream, random: Random) -> None:
        self._stream, self._random = stream, random

    def replay_draws(self, script: Sequence[_Draw]) -> _RecordedCase | None:
        replaying = _ReplayingRandom(self._random, script)
        prepared = draw_candidate(self._stream, replaying)
        return _RecordedCase(prepared, replaying.draws) if prepared else None

    def draw_near_copy(self, original: _RecordedCase) -> _RecordedCase:
        """Return a case that differs from `original` in one property, or else the closest found."""
        if _is_large(original.prepared):
            return self.replay_draws(()) or original
        if self._random.random() < _EDIT_SHARE and (
            edited := self._draw_edited_copy(original.prepared)
        ):
            return original._replace(prepared=edited)
        closest, fewest = original, 1 << 30
        for _ in range(_MAX_MUTATIONS):
            copy = self.replay_draws(self._mutate_draws(original.draws))
            if copy is None or _is_large(copy.prepared):
                continue
            differences = find_differences(original.prepared.case, copy.prepared.case)
            if len(differences) == 1:
                acceptance = _ACCEPTANCE.get(differences[0].kind, 1)
                if self._random.random() < acceptance:
                    return copy
            if 0 < len(differences) < fewest:
                closest, fewest = copy, len(differences)
        return closest

    def draw_invalid_variant(self, original: _RecordedCase) -> _RecordedCase:
        """The last draw of a valid case declined to invalidate it; its highest values accept."""
        *draws, last = original.draws
        for _ in range(_MAX_INVALIDATIONS):
            value = last.high - _draw_int(self._random, 0, (last.high - last.low) // 7)
            variant = self.replay_draws([*draws, last._replace(value=value)])
            if variant and not variant.prepared.is_valid:
                return variant
        return self.draw_near_copy(original)

    def _draw_edited_copy(self, prepared: PreparedCase) -> PreparedCase | None:
        """Edit a case directly, keeping its output shape, which most cache keys include.

        Generators fit one choice to another, so a changed draw rarely gives such a copy.
        """
        if not prepared.is_valid or prepared.shape is None or 0 in prepared.shape:
            return None
        draw_int = partial(_draw_int, self._random)
        edit = _EDITS[draw_int(0, len(_EDITS) - 1)]
        for _ in range(_MAX_EDITS):
            edited = edit(prepared.case, draw_int)
            if find_differences(prepared.case, edited):
                copy = prepare_candidate(self._stream, edited, prepared.intent)
                if copy and copy.shape == prepared.shape:
                    return copy
        return None

    def _mutate_draws(self, draws: list[_Draw]) -> list[_Draw]:
        """Change the value of one draw, or swap those of two draws with the same bounds."""
        randint, mutated = partial(_draw_int, self._random), list(draws)
        index = randint(0, len(draws) - 1)
        low, high, value = draws[index]
        peers = [i for i, draw in enumerate(draws) if draw[:2] == (low, high) and draw[2] != value]
        if peers and randint(0, 2) == 0:
            peer = peers[randint(0, len(peers) - 1)]
            mutated[index], mutated[peer] = draws[peer], draws[index]
        elif high > low:
            other = randint(low, high - 1)
            mutated[index] = _Draw(low, high, other + (other >= value))
        return mutated


class Difference(NamedTuple):
    """`kind` is op, attribute, shape, dtype, quantization, lowering or values.

    `names` are the attributes, tensors or lowering choices that differ.
    """

    kind: str
    names: list[str]


def find_differences(first: Case, second: Case) -> list[Difference]:
    """List the properties in which two cases differ, without those that follow from another.

    Each attribute is a property. Values count only where nothing else differs.
    """
    if first.op != second.op:
        return [Difference("op", [])]
    differences = [
        Difference("attribute", [name])
        for name, value in first.attrs.items()
        if repr(value) != repr(second.attrs[name])
    ]
    pairs = {name: (x, second.inputs.get(name)) for name, x in first.inputs.items()}
    shared = {name: (x, y) for name, (x, y) in pairs.items() if y is not None}
    names_by_kind = {
        "shape": [name for name, (x, y) in shared.items() if x.shape != y.shape]
        + sorted(first.inputs.keys() ^ second.inputs.keys()),
        "dtype": [name for name, (x, y) in shared.items() if x.dtype != y.dtype],
    }
    if not names_by_kind["dtype"]:
        names_by_kind["quantization"] = [
            name
            for name in first.quantization | second.quantization
            if first.quantization.get(name) != second.quantization.get(name)
        ]
    differences += [Difference(kind, names) for kind, names in names_by_kind.items() if names]
    if differences:
        return differences
    if names := [name for name, (x, y) in shared.items() if x.tobytes() != y.tobytes()]:
        return [Difference("values", names)]
    choices = first.lowering | second.lowering
    names = [name for name in choices if first.get_choice(name) != second.get_choice(name)]
    return [Difference("lowering", names)] if names else []
