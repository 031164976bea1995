"""Conventions: deliberate deviations from an op's definition that a kernel declares.

A convention is a fault model that is accepted. It sets one keyword of the op's oracle, so
conventions with different keywords combine, and every other output is still wrong.
"""

import copy
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from conformance.core.case import Case
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.core.outcome import Outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.faults import get_fault_models
from conformance.oracle.accepted import AcceptedValues, Candidates
from conformance.oracle.rounding import Rounding, round_half_away


class Convention(NamedTuple):
    """An accepted deviation.

    Attributes:
        description: A phrase that completes "The kernel ...".
        keyword: The keyword of the op's oracle that it sets.
        get_argument: Returns the keyword's value for a case.
    """

    description: str
    keyword: str
    get_argument: Callable[[Case], Any]


def _round_half_up(values: np.ndarray) -> np.ndarray:
    return np.floor(values + 0.5)


def _round_half_down(values: np.ndarray) -> np.ndarray:
    return np.ceil(values - 0.5)


def _floor_exclusive(values: np.ndarray) -> np.ndarray:
    return np.ceil(values) - 1


def _make_rounding_selector(
    *,
    corners: list[Rounding] | None = None,
    half_pixel: list[Rounding] | None = None,
    legacy: list[Rounding] | None = None,
) -> Callable[[Case], list[Rounding] | None]:
    """Return the `to_pixel` of `resize_nearest` per sampling mode; None keeps the definition."""

    def select_roundings(case: Case) -> list[Rounding] | None:
        if case.attrs["align_corners"]:
            return corners
        return half_pixel if case.attrs["half_pixel_centers"] else legacy

    return select_roundings


def _make_constant(description: str, keyword: str, argument: Any) -> Convention:
    return Convention(description, keyword, lambda case: argument)


_TIES_DOWN = "takes the earlier pixel on a tie"
_TIES_EITHER_WAY = "takes either pixel on a tie"
_BOTH_NEAREST: list[Rounding] = [_round_half_up, _round_half_down]
_BOTH_FLOORS: list[Rounding] = [np.floor, _floor_exclusive]
_POINT_CONVENTIONS = {
    "ties_to_even": _make_constant("rounds ties to even", "to_pixel", [np.rint]),
    "ties_round_up": _make_constant("takes the later pixel on a tie", "to_pixel", [_round_half_up]),
    "ties_round_down": _make_constant(_TIES_DOWN, "to_pixel", [_round_half_down]),
    "ties_either_way": _make_constant(_TIES_EITHER_WAY, "to_pixel", _BOTH_NEAREST),
}
_FLOORS = _make_constant("rounds integer results down", "to_integer", np.floor)


@cache
def get_conventions(op: str) -> dict[str, Convention]:
    """Return the conventions of `op` by name. Of two with one keyword, the stricter is first."""

    def convert_model(
        name: str, keyword: str, get_argument: Callable[[Case], Any]
    ) -> dict[str, Convention]:
        (model,) = (model for model in get_fault_models(op) if model.name == name)
        return {name: Convention(model.description, keyword, get_argument)}

    match op:
        case "resize_bilinear":
            return {
                **convert_model("truncates", "to_integer", lambda case: np.trunc),
                "floors": _FLOORS,
                **convert_model(
                    "ties_to_even",
                    "to_integer",
                    lambda case: np.rint if case.inputs["x"].dtype == np.int16 else None,
                ),
            }
        case "resize_nearest":
            return {
                **convert_model(
                    "ties_to_even", "to_pixel", _make_rounding_selector(corners=[np.rint])
                ),
                **convert_model(
                    "boundary_goes_back",
                    "to_pixel",
                    _make_rounding_selector(half_pixel=[_floor_exclusive]),
                ),
                "ties_round_down": Convention(
                    _TIES_DOWN,
                    "to_pixel",
                    _make_rounding_selector(
                        corners=[_round_half_down], half_pixel=[_floor_exclusive]
                    ),
                ),
                "ties_either_way": Convention(
                    _TIES_EITHER_WAY,
                    "to_pixel",
                    _make_rounding_selector(
                        corners=_BOTH_NEAREST, half_pixel=_BOTH_FLOORS, legacy=_BOTH_FLOORS
                    ),
                ),
            }
        case "transform":
            return {
                **convert_model("nonperiodic_wrap", "is_periodic", lambda case: False),
                **convert_model("integers_rounded", "to_integer", lambda case: round_half_away),
                "floors": _FLOORS,
                **_POINT_CONVENTIONS,
            }
        case "crop_and_resize":
            return {k: v for k, v in _POINT_CONVENTIONS.items() if k != "ties_round_up"}
    return {}


def check_conventions(op: str, names: Collection[str]) -> None:
    """Raise `ConformanceError` unless `names` are conventions of `op` that combine."""
    conventions = get_conventions(op)
    name_by_keyword: dict[str, str] = {}
    for name in names:
        if not conventions:
            raise ConformanceError(f"conventions: {op} has none, got {name!r}")
        if name not in conventions:
            raise make_unknown_name_error("convention", name, conventions)
        if (other := name_by_keyword.setdefault(conventions[name].keyword, name)) != name:
            raise ConformanceError(f"conventions: {other} and {name} exclude each other")


def iter_convention_sets(op: str) -> Iterator[tuple[str, ...]]:
    """Yield every valid combination of the conventions of `op`, smallest and strictest first."""
    choices: dict[str, list[list[str]]] = {}
    for name, convention in get_conventions(op).items():
        choices.setdefault(convention.keyword, [[]]).append([name])
    combinations = (
        tuple(name for names in each for name in names) for each in product(*choices.values())
    )
    yield from sorted(combinations, key=len)


def apply_conventions(prepared: PreparedCase, names: Collection[str]) -> PreparedCase:
    """Return a copy of `prepared` whose accepted values and expected output follow `names`."""
    if not names or prepared.shape is None or prepared.reference_outcome.output is None:
        return prepared
    conventions = [get_conventions(prepared.op.name)[name] for name in names]
    keywords = {each.keyword: each.get_argument(prepared.case) for each in conventions}
    assert prepared.op.oracle
    accepted = prepared.op.oracle(prepared.case, prepared.shape, **keywords)
    adjusted = copy.copy(prepared)
    adjusted.accepted = accepted
    expected = _find_nearest_accepted(prepared.reference_outcome.output, accepted)
    adjusted.reference_outcome = Outcome("ok", (expected,))
    return adjusted


@np.errstate(all="ignore")
def _find_nearest_accepted(output: np.ndarray, accepted: AcceptedValues) -> np.ndarray:
    """Return `output`, with an accepted value in place of each element that is not accepted."""
    if isinstance(accepted, Candidates):
        replacement = accepted.candidates[0]
    else:
        clipped = np.clip(output.astype(np.float64), accepted.low, accepted.high)
        replacement = clipped.astype(output.dtype)
    return np.where(accepted.find_mismatches(output), replacement, output)
