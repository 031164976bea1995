"""Runs correct kernels through the judge; whatever it objects to is a false alarm.

python tests/independent/false_alarms.py resize_bilinear resize_nearest transform --cases 100000
"""

import argparse
import sys

import arithmetic_kernels
import float32_kernels
import float64_kernels
import rational_kernels
import unary_kernels
import window_kernels

from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.judge import judge_outcome
from conformance.faults.mutation_testing import run_kernel

MODULES = (float32_kernels, float64_kernels, rational_kernels)
# Each has a function for some of the ops.
KERNEL_SETS = (
    *MODULES,
    *arithmetic_kernels.CORRECT_KERNELS,
    *window_kernels.CORRECT_KERNELS,
    *unary_kernels.CORRECT_KERNELS,
)


def find_false_alarms(prepared_cases, modules=MODULES):
    """A line for each. The modules share each case's bounds."""
    for index, prepared in prepared_cases:
        for module in modules:
            if discrepancy := judge_outcome(
                prepared, run_kernel(getattr(module, prepared.op.name), prepared)
            ):
                yield f"{prepared.op.name} case {index}: {module.__name__} {discrepancy.detail}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="+")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-elements", type=int, help="Draw only cases up to this size.")
    arguments = parser.parse_args()
    total = 0
    for op in arguments.ops:
        limits = {"elements": {"max": arguments.max_elements}} if arguments.max_elements else {}
        modules = [module for module in KERNEL_SETS if hasattr(module, op)]
        if not modules:
            parser.error(f"no independent kernel implements {op}")
        # Only the kernels in MODULES validate their arguments.
        stream = CaseStream(op, arguments.seed, limits, with_invalid=modules[0] in MODULES)
        prepared_cases = enumerate(map(stream.get_case, range(arguments.cases)))
        count = 0
        for line in find_false_alarms(prepared_cases, modules):
            count += 1
            print(line, flush=True)
        print(f"{op}: {count} false alarms in {arguments.cases} cases", flush=True)
        total += count
    return bool(total)


if __name__ == "__main__":
    sys.exit(main())
