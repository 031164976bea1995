"""Partitions failures by cause: by the fault model that matches, or else by region.

A set of cases is a mask over the rows of a `FeatureTable`. tests/measure_grouping.py measures the
effect of each rule.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from conformance.triage.regions import FeatureTable, Region

Masks = Mapping[str, np.ndarray]

# A model must match this many failures, and this share of those that only it would cause.
MIN_MATCHES, MIN_MATCH_SHARE = 3, 0.8
# A kernel that rounds differently from its model deviates in up to this share of its failures.
_MAX_OUTLIER_SHARE = 0.1
# Two regions are two causes if each has this many failures of its own and this precision, and
# together they leave at most this share of the entropy of one region.
_MIN_FAILURES, _MIN_PRECISION, _MAX_ENTROPY_SHARE = 5, 0.1, 0.5


def partition_by_model(
    table: FeatureTable, failing: np.ndarray, passing: np.ndarray, matches: Masks, fails: Masks
) -> dict[str | None, np.ndarray]:
    """Return the failures of each model that is a cause, and under None those of no model.

    Args:
        table: The features of all cases.
        failing: The failures to partition.
        passing: The passing cases.
        matches: Per model, the failures whose output it predicts. The first of equals is chosen.
        fails: Per model, the failures on which it is wrong too.
    """
    candidates = list(matches)
    while chosen := _cover_greedily(failing, {name: matches[name] for name in candidates}):
        matched = failing & _unite_masks(matches, chosen)
        unexplained = failing & ~matched & ~_unite_masks(fails, chosen)
        if unexplained.any():
            region = table.fit_region(unexplained, passing)
            near = table.select_rows(table.fit_region(matched, passing).when)
            is_distinct = region.precision >= 0.5 or near[unexplained].mean() <= 0.5
            if is_distinct or unexplained.sum() > _MAX_OUTLIER_SHARE * matched.sum():
                # Where an unknown cause overlaps a model's, the output matches neither.
                unexplained = failing & ~matched & table.select_rows(region.when)
            else:
                unexplained = np.zeros_like(failing)
        # A cause with too few matches to be chosen still changes the outputs that it overlaps.
        rare = [name for name in matches if (failing & ~matched & matches[name]).sum() > 1]
        rare = [name for name in rare if (failing & matches[name]).sum() < MIN_MATCHES]
        parts: dict[str | None, np.ndarray] = {}
        for name in chosen:
            others = [other for other in chosen if other != name]
            explained_by_others = _unite_masks(fails, others + rare)
            exclusive = failing & fails[name] & ~explained_by_others
            if unexplained.any():
                exclusive &= ~table.select_rows(region.when)
            required = max(min(MIN_MATCHES, failing.sum()), MIN_MATCH_SHARE * exclusive.sum())
            if (exclusive & matches[name]).sum() >= required:
                parts[name] = np.zeros_like(failing)
        if len(parts) < len(chosen):
            candidates.remove(next(name for name in reversed(chosen) if name not in parts))
            continue
        remaining = failing & ~unexplained
        for masks in (matches, fails, dict.fromkeys(chosen, failing)):
            for name in chosen:
                parts[name] |= remaining & masks[name]
                remaining = remaining & ~masks[name]
        return parts | ({None: unexplained} if unexplained.any() else {})
    return {None: failing}


def assign_to_parts(
    table: FeatureTable,
    parts: dict[str | None, np.ndarray],
    unassigned: np.ndarray,
    passing: np.ndarray,
    symptoms: Masks,
) -> dict[str | None, np.ndarray]:
    """Add each `unassigned` failure to the likeliest part, by region and then by symptoms."""
    if len(parts) == 1:
        return {name: members | unassigned for name, members in parts.items()}
    log_likelihoods = []
    for members in parts.values():
        region = table.fit_region(members, passing)
        score = np.log(region.precision) + 20 * table.select_rows(region.when)
        for mask in symptoms.values():
            share = (mask[members].sum() + 0.5) / (members.sum() + 1)
            score = score + np.log(np.where(mask, share, 1 - share))
        log_likelihoods.append(score)
    best = np.argmax(log_likelihoods, 0)
    return {name: parts[name] | unassigned & (best == i) for i, name in enumerate(parts)}


def _cover_greedily(failing: np.ndarray, matches: Masks) -> list[str]:
    chosen, remaining = [], failing
    while matches and remaining.any():
        best = max(matches, key=lambda name: np.count_nonzero(remaining & matches[name]))
        if (remaining & matches[best]).sum() < min(MIN_MATCHES, failing.sum()):
            break
        chosen.append(best)
        remaining = remaining & ~matches[best]
    return chosen


def _unite_masks(masks: Masks, names: list[str]) -> np.ndarray:
    empty = np.zeros_like(next(iter(masks.values())))
    return np.logical_or.reduce([empty, *(masks[name] for name in names)])


def partition_by_region(
    table: FeatureTable, failing: np.ndarray, passing: np.ndarray, symptoms: Masks
) -> list[np.ndarray]:
    """Split `failing` in two if two regions predict the verdicts much better than one does.

    Failures with and without one of `symptoms` are also split if their regions are disjoint.
    """
    for mask in symptoms.values():
        parts = [failing & mask, failing & ~mask]
        if min(part.sum() for part in parts) >= 2 * _MIN_FAILURES:
            first, second = (table.select_rows(table.fit_region(p, passing).when) for p in parts)
            if not (first & second).any():
                return parts
    whole = table.fit_region(failing, passing)
    best, max_entropy = [failing], _MAX_ENTROPY_SHARE * _compute_entropy(whole)
    for seed in _iter_subsets(table, failing) if whole.precision <= 0.9 else ():
        # Each region is refitted to the failures outside the other one.
        regions, members = [table.fit_region(seed, passing)], failing
        while len(regions) < 3 and regions[-1].precision >= _MIN_PRECISION:
            members = failing & ~table.select_rows(regions[-1].when)
            if members.sum() < _MIN_FAILURES:
                break
            regions.append(table.fit_region(members, passing))
        if len(regions) == 3 and regions[-1].precision >= _MIN_PRECISION:
            entropy = sum(map(_compute_entropy, regions[1:]))
            if entropy < max_entropy and _have_distinct_features(*regions[1:]):
                best, max_entropy = [members, failing & ~members], entropy
    return best


def _iter_subsets(table: FeatureTable, failing: np.ndarray) -> Iterator[np.ndarray]:
    """Yield subsets of `failing`, some of which may have a single cause."""
    masks = [
        codes == code for values, codes in table.categories.values() for code in range(len(values))
    ]
    for column in table.numbers.values():
        low, median, high = np.quantile(column[failing], (0.2, 0.5, 0.9))
        masks += [column <= low, column <= median, column > median, column >= high]
    subsets = {(failing & mask).tobytes(): failing & mask for mask in masks}
    return (each for each in subsets.values() if _MIN_FAILURES <= each.sum() < failing.sum())


def _compute_entropy(region: Region) -> float:
    """Return the total entropy of the verdicts in `region`, in nats."""
    counts = region.failed, region.total - region.failed
    return -sum(count * math.log(count / region.total) for count in counts if count)


def _have_distinct_features(first: Region, second: Region) -> bool:
    """One cause shows through several sizes, such as either axis of an image."""
    return any(
        not (isinstance(test, dict) and "not" not in test) and other.when.get(name) != test
        for region, other in ((first, second), (second, first))
        for name, test in region.when.items()
    )
