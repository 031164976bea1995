"""Conditions on a case's named features: the one language of limits, known findings and regions.

A condition maps feature names to tests, all of which must hold. A test is a value, a list of
values, `{"min": a, "max": b}` (inclusive; either may be left out) or `{"not": [values]}`.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from conformance.core.dtypes import DTYPE_NAMES
from conformance.core.errors import ConformanceError, make_unknown_name_error

Condition = dict[str, Any]
Features = dict[str, Any]


def satisfies_test(test: Any, value: Any) -> bool:
    if isinstance(test, dict):
        if "not" in test:
            return value not in test["not"]
        return test.get("min", -math.inf) <= value <= test.get("max", math.inf)
    return value in test if isinstance(test, list | tuple) else value == test


def satisfies_condition(condition: Condition, features: Mapping[str, Any]) -> bool:
    """Whether the case has every feature that the condition names, and each passes."""
    for name, test in condition.items():
        value = features.get(name)
        if value is None or not satisfies_test(test, value):
            return False
    return True


def is_within_limits(limits: Condition, features: Mapping[str, Any]) -> bool:
    """Like `satisfies_condition`, but ignores the features that are missing from `features`."""
    return satisfies_condition(
        {k: v for k, v in limits.items() if features.get(k) is not None}, features
    )


def check_condition(condition: Condition, feature_types: Mapping[str, type]) -> None:
    """Raise `ConformanceError` if `condition` has an unknown feature or a mistyped value."""
    for name, test in condition.items():
        if name not in feature_types:
            raise make_unknown_name_error("feature", name, feature_types)
        values: Collection[Any] = test if isinstance(test, list | tuple) else [test]
        if isinstance(test, dict):
            if set(test) == {"not"} and isinstance(test["not"], list):
                values = test["not"]
            elif test and set(test) <= {"min", "max"} and feature_types[name] is int:
                values = test.values()
            else:
                raise ConformanceError(f"{name}: {test} is not a test of this feature")
        for value in values:
            if type(value) is not feature_types[name]:
                raise ConformanceError(
                    f"{name} takes {feature_types[name].__name__} values, not {value!r}"
                )
            if name == "dtype" and value not in DTYPE_NAMES:
                raise make_unknown_name_error("dtype", str(value), DTYPE_NAMES)


def format_condition(condition: Condition) -> str:
    """The condition in plain words, such as "int8 or int16, output width over 54"."""
    return ", ".join(_describe_test(name, test) for name, test in condition.items())


def _describe_test(name: str, test: Any) -> str:
    label = name.replace("_", " ")
    if isinstance(test, dict):
        if "not" in test:
            return f"{label} not {_join_alternatives(test['not'])}"
        if "min" in test and "max" in test:
            span = sorted({test["min"], test["max"]})
            return f"{label} {' to '.join(map(str, span))}"
        if "min" in test:
            return f"{label} over {test['min'] - 1}"
        return f"{label} up to {test['max']}"
    values = list(test) if isinstance(test, list | tuple) else [test]
    if name == "invalid":
        return (
            "valid input" if values == ["no"] else f"input that breaks {_join_alternatives(values)}"
        )
    if len(values) == 1 and isinstance(values[0], bool):
        return label if values[0] else f"not {label}"
    return (
        _join_alternatives(values) if name == "dtype" else f"{label} {_join_alternatives(values)}"
    )


def _join_alternatives(values: Collection[Any]) -> str:
    *others, last = map(str, values)
    return f"{', '.join(others)} or {last}" if others else last


def compute_enclosing_condition(cases: Sequence[Features]) -> Condition:
    """Return the tightest condition that holds for all of `cases`."""
    condition: Condition = {}
    for name in cases[0]:
        values: set[Any] = {case.get(name) for case in cases}
        if None in values:
            continue
        ordered = sorted(values)
        if type(ordered[0]) is int:
            condition[name] = {"min": ordered[0], "max": ordered[-1]}
        else:
            condition[name] = ordered if len(ordered) > 1 else ordered[0]
    return condition
