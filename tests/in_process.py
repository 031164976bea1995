"""Runs Python kernels through the statistics and the grouping of a run, without a worker."""

from functools import cache

import numpy as np

from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.verdict import Verdict
from conformance.faults.mutation_testing import run_kernel
from conformance.results.statistics import BackendStatistics, OpStatistics
from conformance.triage.grouping import find_failure_groups


@cache
def get_prepared_cases(op, seed, cases):
    return [CaseStream(op, seed).get_case(index) for index in range(cases)]


@np.errstate(all="ignore")
def collect_statistics(op, kernel, cases, seed=0, indexes=None):
    op_statistics = OpStatistics(CaseStream(op, seed), {"kernel": BackendStatistics()})
    for index in indexes or range(cases):
        prepared = get_prepared_cases(op, seed, cases)[index]
        outcome = run_kernel(kernel, prepared)
        discrepancy = judge_outcome(prepared, outcome)
        op_statistics.record_features(index, prepared)
        verdict = Verdict("failed" if discrepancy else "passed", outcome, discrepancy)
        op_statistics.by_backend["kernel"].record_verdict(index, prepared, verdict, 0)
    return op_statistics


def find_kernel_groups(op, kernel, cases, seed=0):
    return find_failure_groups(collect_statistics(op, kernel, cases, seed))
