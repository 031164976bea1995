"""Groups the failures of graphs by their minimal pattern, and turns each group into a finding."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from conformance.backends.catalog import REFERENCE
from conformance.core.case import GRAPH
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.graph_shrinking import shrink_graph
from conformance.evaluation.prepared_case import PreparedCase, PreparedGraph
from conformance.evaluation.verdict import Verdict
from conformance.execution.checks import check_case
from conformance.execution.graph_attribution import GraphAttribution
from conformance.execution.session import Session
from conformance.faults.matching import DIAGNOSED_KINDS, get_diagnosis_models, match_fault_models
from conformance.graphs.editing import generate_tensor_reductions
from conformance.oracle.comparison import Discrepancy
from conformance.results.schema import FailureExample, Finding
from conformance.results.statistics import Failure, OpStatistics
from conformance.triage import examples
from conformance.triage.artifacts import collect_reproducer
from conformance.triage.grouping import FailureGroup
from conformance.triage.shrinking import shrink_case

# The runs that shrinking the tensors may take: where a run is cheap, and where it compiles.
_ATTEMPTS, _COMPILED_ATTEMPTS = 300, 30


def find_graph_failure_groups(op_statistics: OpStatistics) -> list[FailureGroup]:
    """Return one group per backend, kind and signature; the signature names the pattern."""
    groups: defaultdict[tuple[str, str, str], list[Failure]] = defaultdict(list)
    for backend, backend_statistics in op_statistics.by_backend.items():
        for failure in sorted(backend_statistics.failures, key=lambda failure: failure.rank):
            groups[backend, failure.kind, failure.signature].append(failure)
    return [FailureGroup(op_statistics.stream, *key, groups[key]) for key in sorted(groups)]


def has_minimal_case(group: FailureGroup) -> bool:
    return group.failures[0].minimal_case is not None


def make_graph_finding(group: FailureGroup, example: FailureExample | None = None) -> Finding:
    """Return the finding of `group`, shown by `example` or else by its first minimal case."""
    failure = group.failures[0]
    assert failure.minimal_case
    return examples.make_finding(
        example or FailureExample(failure.minimal_case, failure.detail),
        id=group.id,
        op=failure.minimal_case.get("op", GRAPH),
        backend=group.backend,
        kind=group.kind,
        status="new",
        count=sum(each.weight for each in group.failures),
        cause=f"{group.kind}: {group.signature}",
        stage=failure.stage,
    )


def reduce_graph_failure_group(session: Session, group: FailureGroup) -> Finding:
    """Shrink the tensors of the group's minimal case, and run the result on every backend."""
    name = group.backend
    minimal = PreparedCase(decode_case(group.failures[0].minimal_case))
    # Each run of a hang costs a timeout.
    original = None if group.kind == "hang" else GraphAttribution(session, name).run_case(minimal)
    smallest = minimal
    if original and original.discrepancy:
        smallest = _shrink_tensors(session, group, minimal, original.discrepancy)
    for prepared in dict.fromkeys((smallest, minimal)):
        verdicts = check_case(session, prepared, list(session.backends), fresh=[name])
        if verdicts[REFERENCE].status == "failed":
            name = REFERENCE
        if verdicts[name].status == "failed":
            break
    else:
        return make_graph_finding(group)
    finding = make_graph_finding(group, examples.make_example(prepared, verdicts, name))
    verdict = verdicts[name]
    finding.backend, finding.witnesses = name, verdict.witnesses
    finding.blame = "impl" if name == REFERENCE else "undecided" if verdict.undecided else "backend"
    examples.record_other_backends(finding, verdicts)
    finding.repro = collect_reproducer(session, prepared, name)
    output = verdict.outcome.output if verdict.outcome else None
    if finding.op != GRAPH and group.kind in DIAGNOSED_KINDS and output is not None:
        assert verdict.discrepancy
        models, _ = match_fault_models(
            prepared, output, verdict.discrepancy, session.get_tolerance(prepared)
        )
        if len(models) == 1:
            finding.model = models[0]
            finding.diagnosis = get_diagnosis_models(finding.op)[models[0]].description
    return finding


def _shrink_tensors(
    session: Session, group: FailureGroup, minimal: PreparedCase, original: Discrepancy
) -> PreparedCase:
    attribution = GraphAttribution(session, group.backend)
    attempts = _COMPILED_ATTEMPTS if session.backends[group.backend].compiles else _ATTEMPTS

    def still_fails(candidate: PreparedCase) -> bool:
        verdict = attribution.run_case(candidate)
        discrepancy = verdict.discrepancy if verdict.status == "failed" else None
        return bool(
            discrepancy
            and (discrepancy.kind, discrepancy.signature) == (original.kind, original.signature)
        )

    if not isinstance(minimal, PreparedGraph):
        return shrink_case(minimal, still_fails, attempts)
    smallest = shrink_graph(minimal, generate_tensor_reductions, still_fails, attempts)
    stage = attribution.find_stage(smallest, Verdict("failed", discrepancy=original))
    return smallest if stage == group.failures[0].stage else minimal


def select_shard_finding(group: FailureGroup, findings: Sequence[Finding]) -> Finding:
    """Return the finding of `group`, shown by the smallest of `findings` with its id."""
    merged = make_graph_finding(group)
    candidates = (finding for finding in findings if finding.id == merged.id)
    smallest_finding = min(candidates, key=lambda finding: len(str(finding.case)), default=merged)
    return replace(smallest_finding, count=merged.count)


def merge_op_findings(findings: Sequence[Finding]) -> list[Finding]:
    """Merge each single-op finding from graphs into one of the same op, kind and backend."""
    merged = [each for each in findings if each.op == GRAPH or not each.id.startswith(f"{GRAPH}-")]
    own_count = len(merged)
    for finding in (each for each in findings if each not in merged[:own_count]):
        for index, other in enumerate(merged):
            is_alike = (other.op, other.kind) == (finding.op, finding.kind)
            if is_alike and other.backend in (finding.backend, REFERENCE):
                merged[index] = replace(other, count=other.count + finding.count)
                break
        else:
            merged.append(finding)
    return merged
