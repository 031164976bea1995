"""Attributes the failure of a graph to one op, or to a minimal graph and a stage."""

from collections.abc import Iterator
from dataclasses import replace

from conformance.evaluation.graph_shrinking import shrink_graph
from conformance.evaluation.prepared_case import PreparedCase, PreparedGraph
from conformance.evaluation.verdict import Stage, Verdict
from conformance.execution.session import Session
from conformance.graphs.editing import extract_subgraph, generate_node_reductions
from conformance.graphs.patterns import format_pattern
from conformance.oracle.comparison import Discrepancy

_MAX_ATTEMPTS, _MAX_HANG_ATTEMPTS = 120, 8
# By backend; the others have no stage but the runtime.
_STAGES: dict[str, Stage] = {
    "litert-converted": "converter",
    "litert-xnnpack": "delegate",
    **dict.fromkeys(("tf-graph", "tf-xla", "jax"), "compiler"),
}


def attribute_graph_failure(
    session: Session, name: str, prepared: PreparedCase, verdict: Verdict
) -> Verdict:
    """Return `verdict` of the backend `name`, with its cause filled in if a graph has failed."""
    if not (isinstance(prepared, PreparedGraph) and verdict.discrepancy):
        return verdict
    return GraphAttribution(session, name).attribute_failure(prepared, verdict)


class GraphAttribution:
    """Runs the parts of failing graphs on the backend `name` of `session`."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self._name, self._worker = session, name, session.workers[name]
        self._stage = _STAGES.get(self._worker.backend.base_name, "runtime")

    def attribute_failure(self, prepared: PreparedGraph, observed: Verdict) -> Verdict:
        """Return `observed` as known, or with `minimal` and a signature that names the pattern."""
        assert observed.discrepancy
        if observed.discrepancy.kind in ("flaky", "state"):
            return observed
        is_confirmed = observed.confirmed or observed.status != "failed"
        verdict = observed if is_confirmed else self.run_case(prepared)
        if not verdict.discrepancy:
            detail = (
                f"passes this graph alone, but after or with others {observed.discrepancy.detail}"
            )
            return Verdict("failed", observed.outcome, Discrepancy("flaky", detail))
        minimal, verdict = self._find_cause(prepared, verdict)
        if verdict.status == "unsupported":
            return Verdict("unsupported", reason=verdict.reason)
        if verdict.status == "known":
            return replace(observed, status="known", reason=verdict.reason)
        assert verdict.discrepancy
        pattern = format_pattern(minimal.case)
        signature = ", ".join(
            filter(None, (pattern, verdict.stage or verdict.discrepancy.signature))
        )
        discrepancy = replace(
            observed.discrepancy, kind=verdict.discrepancy.kind, signature=signature, wrong=None
        )
        return Verdict(
            "failed", observed.outcome, discrepancy, minimal=minimal, stage=verdict.stage
        )

    def run_case(self, prepared: PreparedCase) -> Verdict:
        return self._run_cases([prepared])[0]

    def _run_cases(self, prepared_cases: list[PreparedCase]) -> list[Verdict]:
        session, name = self._session, self._name
        reasons = [session.get_unsupported_reason(name, each) for each in prepared_cases]
        supported = [each for each, why in zip(prepared_cases, reasons, strict=True) if not why]
        outcomes = iter(self._worker.run(supported))
        verdicts = [
            Verdict("unsupported", reason=reason)
            if reason
            else session.judge_outcome(name, prepared, next(outcomes))
            for prepared, reason in zip(prepared_cases, reasons, strict=True)
        ]
        if any(session.is_known_to_crash_on(name, prepared) for prepared in supported):
            self._worker.stop()
        return verdicts

    def _run_nodes(self, prepared: PreparedGraph) -> list[Verdict]:
        """Run each node alone. One that a delegate declines runs on the built-in kernels."""
        verdicts = self._run_cases(prepared.node_cases)
        for index, node in enumerate(prepared.node_cases):
            if verdicts[index].status == "unsupported" and self._stage == "delegate":
                discrepancy = self.run_case(_disable_delegate(node)).discrepancy
                reason = f"{node.op.name}: the delegate declines it, and the built-in kernel fails"
                verdicts[index] = Verdict("unsupported", discrepancy=discrepancy, reason=reason)
        return verdicts

    def _find_cause(
        self, prepared: PreparedGraph, verdict: Verdict
    ) -> tuple[PreparedCase, Verdict]:
        """Return a minimal failing case. It is excused only if the rest of the graph passes."""
        for cause in self.iter_causes(prepared, verdict):
            if cause[1].status == "failed":
                break
        return cause

    def iter_causes(
        self, prepared: PreparedGraph, verdict: Verdict
    ) -> Iterator[tuple[PreparedCase, Verdict]]:
        """Yield a minimal failing case with its verdict, then those of the rest of the graph.

        Args:
            prepared: A failing graph.
            verdict: Its verdict, which has a discrepancy.
        """
        nodes = prepared.case.nodes
        minimal: PreparedCase
        if match := self._find_known_subgraph(prepared, verdict):
            minimal, verdict = match
            removed = set(minimal.case.outputs)
        elif failing := {i: v for i, v in enumerate(self._run_nodes(prepared)) if v.discrepancy}:
            index, verdict = min(failing.items(), key=lambda item: item[1].status != "failed")
            minimal, removed = prepared.node_cases[index], {nodes[i].output for i in failing}
        else:
            minimal, verdict = self._minimize_graph(prepared, verdict)
            removed = set(minimal.case.outputs) if minimal.case.is_graph else set()
        yield minimal, verdict
        remaining = [node.output for node in nodes if node.output not in removed]
        if 0 < len(remaining) < len(nodes):
            remainder = PreparedGraph(extract_subgraph(prepared.graph, remaining))
            if (remainder_verdict := self.run_case(remainder)).status == "failed":
                yield from self.iter_causes(remainder, remainder_verdict)

    def _find_known_subgraph(
        self, prepared: PreparedGraph, verdict: Verdict
    ) -> tuple[PreparedGraph, Verdict] | None:
        """Return a match of a known pattern that fails alone as its entry says, if there is one."""
        for entry in self._session.find_covering_entries(self._name, prepared):
            names = entry.match_nodes(prepared) or []
            subgraph, result = prepared, verdict
            if len(names) < len(prepared.case.nodes):
                subgraph = PreparedGraph(extract_subgraph(prepared.graph, names))
                result = self.run_case(subgraph)
            if self._is_excused(subgraph, result):
                return subgraph, result
        return None

    def _is_excused(self, prepared: PreparedGraph, verdict: Verdict) -> bool:
        """Whether an entry matches the failure `verdict`, at the stage that the entry names."""
        if verdict.status == "failed" or not (verdict.outcome and verdict.discrepancy):
            return False
        entry = self._session.find_matching_entry(
            self._name, prepared, verdict.outcome, verdict.discrepancy
        )
        # A transient failure of a graph that a known crash covers is known, but matches no entry.
        stage = entry.stage if entry else None
        return stage is None or stage == self.find_stage(prepared, verdict)

    def _minimize_graph(
        self, prepared: PreparedGraph, verdict: Verdict
    ) -> tuple[PreparedCase, Verdict]:
        assert verdict.discrepancy
        attempts = _MAX_HANG_ATTEMPTS if verdict.discrepancy.kind == "hang" else _MAX_ATTEMPTS

        # Any failure counts, since one faulty rewrite fails differently with each consumer.
        def still_fails(candidate: PreparedGraph) -> bool:
            nonlocal verdict
            result = self.run_case(candidate)
            verdict = result if result.discrepancy else verdict
            return result.discrepancy is not None

        minimal = shrink_graph(prepared, generate_node_reductions, still_fails, attempts)
        # A bypass can give the last node other inputs than those with which it passed.
        is_new_node = len(minimal.node_cases) == 1 and minimal is not prepared
        if is_new_node and (alone := self.run_case(minimal.node_cases[0])).discrepancy:
            return minimal.node_cases[0], alone
        if self._is_excused(minimal, verdict):
            return minimal, verdict
        return minimal, replace(verdict, status="failed", stage=self.find_stage(minimal, verdict))

    def find_stage(self, prepared: PreparedGraph, verdict: Verdict) -> Stage:
        """Return the stage that is at fault for `verdict`, the failure of `prepared`."""
        if self._stage not in ("converter", "delegate"):
            return self._stage
        assert verdict.discrepancy
        if "ConverterError" in verdict.discrepancy.detail:
            return "converter"
        builtin = self.run_case(_disable_delegate(prepared)).discrepancy
        if builtin is None:
            return "delegate"
        if self._stage == "converter":
            return "converter"
        # Only the delegate can have run a graph that the built-in kernels refuse.
        is_delegate_only = builtin.kind == "error" and verdict.discrepancy.kind != "error"
        return "delegate" if is_delegate_only else "runtime"


def _disable_delegate(prepared: PreparedCase) -> PreparedCase:
    case = prepared.case
    return PreparedCase(replace(case, lowering=case.lowering | {"delegate": "none"}))
