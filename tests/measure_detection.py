"""The figures of docs/faults.md: python tests/measure_detection.py [seeds|blind|diagnosis]..."""

import statistics
import sys
from collections import Counter

import numpy as np
from blind_faults import FAULTS as BLIND_FAULTS
from in_process import find_kernel_groups, get_prepared_cases

from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.judge import judge_outcome
from conformance.faults import get_fault_models
from conformance.faults.mutation_testing import find_first_detections, make_kernel, run_kernel
from conformance.ops import get_op, get_op_names
from conformance.runner.budgets import DEFAULT_CASES_FOR_USERS

SEEDS = range(10)
DIAGNOSED_CASES = 1000


def iter_default_cases(op, seed):
    return map(CaseStream(op, seed).get_case, range(DEFAULT_CASES_FOR_USERS))


@np.errstate(all="ignore")
def find_missed_blind_faults(op, seed):
    missed = BLIND_FAULTS[op]
    for prepared in iter_default_cases(op, seed):
        missed = [
            each for each in missed if not judge_outcome(prepared, run_kernel(each, prepared))
        ]
        if not missed:
            break
    return [each.__name__ for each in missed]


def measure_detection():
    counts = []
    for op in map(get_op, get_op_names()):
        for seed in SEEDS:
            caught = find_first_detections(
                op, get_fault_models(op.name), iter_default_cases(op.name, seed)
            )
            counts += caught.values()
            yield from (
                f"seed {seed} misses {f.name}"
                for f in get_fault_models(op.name)
                if f.name not in caught
            )
    yield f"{len(counts)} catches, after {statistics.median(counts)} cases, {max(counts)} at most"


def measure_blind_detection():
    total = sum(map(len, BLIND_FAULTS.values()))
    for seed in SEEDS:
        missed = [name for op in BLIND_FAULTS for name in find_missed_blind_faults(op, seed)]
        yield f"seed {seed}: {total - len(missed)} of {total}; missed: {missed}"


def measure_diagnosis():
    """A fault that shows in two kinds, such as shape and values, is a finding of each."""
    scores = Counter()
    for op in map(get_op, get_op_names()):
        for fault in get_fault_models(op.name):
            groups = find_kernel_groups(op.name, make_kernel(op, fault), DIAGNOSED_CASES)
            names = {group.model for group in groups}
            if len(groups) > len({(group.kind, group.signature) for group in groups}):
                score = "split"
            elif fault.name in names:
                score = "named"
            else:
                score = "unnamed" if names <= {None} else "named otherwise"
            scores[score if groups else "not reached"] += 1
            if score != "named":
                yield f"{op.name} {fault.name}: {[(group.kind, group.model) for group in groups]}"
        get_prepared_cases.cache_clear()
    yield str(dict(scores))


if __name__ == "__main__":
    parts = {
        "seeds": measure_detection,
        "blind": measure_blind_detection,
        "diagnosis": measure_diagnosis,
    }
    for name in sys.argv[1:] or parts:
        for line in parts[name]():
            print(line, flush=True)
