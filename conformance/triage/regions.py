"""The features that separate failing cases from passing ones."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from conformance.core.conditions import Condition, Features, satisfies_test

_MAX_TESTS = 4
# How likely a test may be to fit all the failures by chance.
_MAX_P_VALUE = 2e-4
# A test must rule out this share of the passing cases that the others leave.
_MIN_GAIN = 0.25
_SUFFICIENT_PRECISION = 0.95
_ABSENT = -(1 << 62)


class Region(NamedTuple):
    """Of the cases that meet `when`, `failed` of `total` failed."""

    when: Condition
    failed: int
    total: int

    @property
    def precision(self) -> float:
        return self.failed / self.total


class _FeatureTest(NamedTuple):
    name: str
    test: Any
    mask: np.ndarray
    # The logarithm of the number of tests like it, any of which might have fitted.
    log_alternatives: float


class FeatureTable:
    """Cases as columns, so that many conditions can be tried. A set of cases is a mask."""

    def __init__(self, cases: Sequence[Features]) -> None:
        self.size = len(cases)
        self.numbers: dict[str, np.ndarray] = {}
        # Per feature, its values and each case's index into them; one past the end if it has none.
        self.categories: dict[str, tuple[list[Any], np.ndarray]] = {}
        for name in dict.fromkeys(name for case in cases for name in case):
            column = [case.get(name) for case in cases]
            values: list[Any] = sorted({value for value in column if value is not None})
            if values and type(values[0]) is int:
                self.numbers[name] = np.array([_ABSENT if n is None else n for n in column])
            elif values:
                codes = {value: code for code, value in enumerate([*values, None])}
                self.categories[name] = values, np.array([codes[value] for value in column])

    def select_rows(self, when: Condition) -> np.ndarray:
        """Return the mask of the cases that meet `when`."""
        inside = np.ones(self.size, bool)
        for name, test in when.items():
            if name in self.numbers:
                column = self.numbers[name]
                inside &= (column >= test.get("min", _ABSENT + 1)) & (
                    column <= test.get("max", -_ABSENT)
                )
            else:
                values, codes = self.categories[name]
                inside &= np.array([*(satisfies_test(test, value) for value in values), False])[
                    codes
                ]
        return inside

    def fit_region(self, failing: np.ndarray, passing: np.ndarray) -> Region:
        """Select a few tests that all `failing` cases meet and most `passing` ones do not."""
        count = int(np.count_nonzero(failing))
        tests = list(self._iter_common_tests(np.flatnonzero(failing)))
        chosen: list[_FeatureTest] = []
        inside = passing
        while len(chosen) < _MAX_TESTS and (best := _find_best_test(tests, inside, count)):
            chosen.append(best)
            inside = inside & best.mask
        # A test that was chosen early may be redundant given the later ones.
        for test in list(chosen):
            others = [other for other in chosen if other is not test]
            if not _find_best_test([test], _apply_tests(others, passing), count):
                chosen = others
        when: Condition = {}
        for name, test, *_ in sorted(chosen, key=lambda test: test.name in self.numbers):
            when[name] = when.get(name, {}) | test if name in self.numbers else test
        return Region(when, count, count + int(np.count_nonzero(_apply_tests(chosen, passing))))

    def _iter_common_tests(self, rows: np.ndarray) -> Iterator[_FeatureTest]:
        for name, (values, codes) in self.categories.items():
            seen = np.bincount(codes[rows], minlength=len(values) + 1) > 0
            if not seen[-1] and (test := _make_category_test(name, values, seen)) is not None:
                choices = math.comb(len(values), int(seen.sum()))
                yield _FeatureTest(name, test, seen[codes], math.log(choices / len(values) or 1))
        for name, column in self.numbers.items():
            values = column[rows]
            low, high = int(values.min()), int(values.max())
            if low != _ABSENT:
                yield _FeatureTest(name, {"min": low}, column >= low, 2)
                yield _FeatureTest(name, {"max": high}, (column <= high) & (column != _ABSENT), 2)

    def fit_rounded_condition(self, failing: np.ndarray, passing: np.ndarray) -> Condition:
        """Fit a region, and lower each minimum to a power of two if no passing case lies there."""
        when = self.fit_region(failing, passing).when
        for name in sorted(self.numbers.keys() & when.keys()):
            if (low := when[name].get("min", 0)) > 16:
                wider = when | {name: when[name] | {"min": (1 << (low - 1).bit_length() - 1) + 1}}
                if not (self.select_rows(wider) & ~self.select_rows(when) & passing).any():
                    when = wider
        return when

    def make_counter(self, rows: np.ndarray) -> Callable[[Condition], int]:
        """Return a picklable function that counts the `rows` that meet a condition."""
        return partial(self._count_rows, rows)

    def _count_rows(self, rows: np.ndarray, when: Condition) -> int:
        return int(np.count_nonzero(rows & self.select_rows(when)))


def widen_condition(when: Condition, cases: Iterable[Features]) -> Condition:
    """Return `when` with each test extended or removed, so that all `cases` meet it."""
    for features in cases:
        widened = {name: _widen_test(test, features.get(name)) for name, test in when.items()}
        when = {name: test for name, test in widened.items() if test is not None}
    return when


def _widen_test(test: Any, value: Any) -> Any:
    """Return the smallest extension of `test` that `value` passes; None if that says nothing."""
    if value is not None and satisfies_test(test, value):
        return test
    if value is None or isinstance(value, bool):
        return None
    if not isinstance(test, dict):
        return sorted([*(test if isinstance(test, list) else [test]), value])
    if "not" in test:
        excluded = [each for each in test["not"] if each != value]
        return {"not": excluded} if excluded else None
    bounds = {end: min(n, value) if end == "min" else max(n, value) for end, n in test.items()}
    return {end: n for end, n in bounds.items() if (end, n) != ("min", 0)} or None


def _make_category_test(name: str, values: list[Any], seen: np.ndarray) -> Any:
    """Return None for an arbitrary subset of `values`, which is usually a coincidence."""
    inside = [value for value, is_seen in zip(values, seen, strict=False) if is_seen]
    outside = [value for value in values if value not in inside]
    if len(inside) == 1:
        return inside[0]
    if 0 < len(outside) <= len(inside) / 3:
        return {"not": outside}
    return inside if name == "dtype" or len(inside) == 2 else None


def _apply_tests(tests: Sequence[_FeatureTest], passing: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce([passing, *(test.mask for test in tests)])


def _find_best_test(
    tests: Sequence[_FeatureTest], passing: np.ndarray, failed: int
) -> _FeatureTest | None:
    before = int(np.count_nonzero(passing))
    if failed >= _SUFFICIENT_PRECISION * (failed + before):
        return None
    best, best_score = None, math.inf
    for test in tests:
        remaining = int(np.count_nonzero(passing & test.mask))
        log_p_value = (
            failed * math.log((remaining + failed) / (before + failed)) + test.log_alternatives
        )
        # Of tests that exclude about as many cases, prefer the one with fewer alternatives.
        score = (remaining + 1 + failed / 50) * (1 + test.log_alternatives / 20)
        if (
            remaining <= (1 - _MIN_GAIN) * before
            and log_p_value < math.log(_MAX_P_VALUE)
            and score < best_score
        ):
            best, best_score = test, score
    return best
