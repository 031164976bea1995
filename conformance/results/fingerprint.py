"""The properties of a fault that do not depend on the seed: its core region and output traits."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np

from conformance.core.conditions import Condition

# Per trait, whether an output has it. A trait that the output is too small to show is absent.
Traits = dict[str, bool]

# A region in which this share of the cases fail is the fault's own condition.
EXACT_PRECISION = 0.9
# Below this precision, a lower bound on a size only says that larger cases fail more often.
_MIN_SIZE_PRECISION = 0.25
_MIN_INFORMATIVE_SIZE = 4
_CONSTANT_TRAITS = ("zero", "nonfinite")
_MIN_CONSTANT_SHARE = 0.95
# An output has a trait if this share of its wrong elements do, and a fault if this share of its
# outputs do. Overflow and non-finite data keep the second share well below 1.
_MIN_ELEMENT_SHARE, _MIN_OUTPUT_SHARE = 0.9, 0.7
# A run's extreme value of a feature is exact only for small values, such as ranks.
_MAX_EXACT_BOUND = 8
# These tests mostly say where a fault is visible, and a region has them under some seeds only.
_INCIDENTAL_FEATURES = ("empty_input", "empty_output", "invalid", "elements", "longest_axis")


@np.errstate(all="ignore")
def compute_traits(
    expected: np.ndarray | None, actual: np.ndarray | None, wrong: np.ndarray | None
) -> Traits:
    """How `actual` differs from `expected`. `wrong` masks the elements that are wrong."""
    if expected is None or actual is None:
        return {}
    if actual.dtype != expected.dtype:
        return {"wider_dtype": actual.dtype.itemsize > expected.dtype.itemsize}
    if actual.shape != expected.shape:
        traits = {
            "higher_rank": actual.ndim > expected.ndim,
            "lower_rank": actual.ndim < expected.ndim,
        }
        if expected.size:
            traits |= {
                "larger": actual.size > expected.size,
                "smaller": actual.size < expected.size,
            }
        return traits
    if wrong is None or not wrong.any():
        return {}
    actual, expected = (np.real(a).astype(np.float64) for a in (actual, expected))
    values, references = actual[wrong], expected[wrong]
    masks = {
        "zero": values == 0,
        "nonfinite": ~np.isfinite(values),
        "above": values > references,
        "below": values < references,
        "negated": values == -references,
        "misplaced": np.isin(values, references),
    }
    traits = {name: bool(mask.mean() >= _MIN_ELEMENT_SHARE) for name, mask in masks.items()}
    if values.size < _MIN_INFORMATIVE_SIZE:
        # A few elements can refute a relation to the expected values, but meet one by chance.
        traits = {k: v for k, v in traits.items() if k in _CONSTANT_TRAITS or not v}
    if actual.size >= _MIN_INFORMATIVE_SIZE:
        traits["single"] = values.size == 1
        if values.size == 1:
            traits |= {"first": bool(wrong.flat[0]), "last": bool(wrong.flat[-1])}
    return traits


def find_common_traits(per_failure: Sequence[Traits]) -> list[str]:
    """The traits that most failures have, of those that can show them."""
    informative = Counter(name for traits in per_failure for name in traits)
    present = Counter(name for traits in per_failure for name in traits if traits[name])
    shares = {name: present[name] / informative[name] for name in present}
    # A constant output decides every other trait by the data alone.
    constant = [name for name in _CONSTANT_TRAITS if shares.get(name, 0) >= _MIN_CONSTANT_SHARE]
    others = shares.keys() - _CONSTANT_TRAITS
    return constant or sorted(name for name in others if shares[name] >= _MIN_OUTPUT_SHARE)


def get_core_condition(when: Condition) -> Condition:
    """The tests of the failing region `when` that another seed finds too."""
    core: Condition = {}
    for name, test in when.items():
        if name in _INCIDENTAL_FEATURES and test is not True:
            continue
        if isinstance(test, dict) and "not" not in test:
            test = {end: bound for end, bound in test.items() if abs(bound) <= _MAX_EXACT_BOUND}
        if test != {}:
            core[name] = test
    return core


def encode_region(when: Condition, precision: float) -> str:
    """The region `when`, in which the share `precision` of cases fail, as part of an id."""
    core = get_core_condition(when)
    needs_large_size = precision >= _MIN_SIZE_PRECISION and any(
        isinstance(test, dict) and test.get("min", 0) > _MAX_EXACT_BOUND for test in when.values()
    )
    return (json.dumps(core, sort_keys=True) if core else "") + "large" * needs_large_size
