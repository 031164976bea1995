"""Selects the cases for a model's nodes and pairs of nodes, and maps their verdicts back."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from conformance.backends.catalog import REFERENCE, strip_release
from conformance.config.settings import Settings
from conformance.core.case import GRAPH, Case
from conformance.core.tensor import Shape
from conformance.execution.session import Session
from conformance.results.audit import Audit, AuditedNode, Check
from conformance.runner.scheduling import CaseSchedule, schedule_listed_cases
from conformance.triage.known_examples import make_known_finding_id
from conformance.workflows.audit.builtins import BUILTINS
from conformance.workflows.audit.case_template import CaseTemplate
from conformance.workflows.audit.checks import make_check
from conformance.workflows.audit.graph import Graph, Subgraph, Tensor
from conformance.workflows.audit.input_shapes import choose_input_shapes
from conformance.workflows.audit.pair_template import PairTemplate, make_pair_template
from conformance.workflows.audit.shape_inference import find_shape_nodes, iter_templates

# A small node gets several variants of data, since one might miss a fault by chance.
_SMALL_ELEMENTS, _SMALL_VARIANTS = 1 << 14, 4
# A node with more elements is not repeated at a second batch size.
_MAX_REPEATED_ELEMENTS = 1 << 22
# About how many elements a job holds at a time.
_CHUNK_ELEMENTS = 1 << 22
_STATUSES_BY_SEVERITY = ("unsupported", "passed", "skipped", "known", "new")

_Template = CaseTemplate | PairTemplate


class _LazyCases(Sequence[Case]):
    """Cases that get their data only when a job asks for them."""

    def __init__(self, variants: list[tuple[_Template, int]], seed: int) -> None:
        self._variants, self._seed = variants, seed

    def __len__(self) -> int:
        return len(self._variants)

    def __getitem__(self, index: Any) -> Any:
        template, variant = self._variants[index]
        return template.make_case(self._seed, variant)


@dataclass
class _NodePlan:
    """`case_indexes` index the schedule of the node's op, and those in `pairs` that of graphs."""

    node: AuditedNode
    case_indexes: list[int] = field(default_factory=list)
    unsupported: dict[str, str] = field(default_factory=dict)
    # Per pair that ends in this node: the producer's plan, and the cases.
    pairs: list[tuple[_NodePlan, range]] = field(default_factory=list)


class ModelAudit:
    """Pass `make_schedules` to the runner, then call `collect_results`.

    Args:
        graph: The model.
        settings: The settings of the run.
        shapes: The values of `--shape`, by input name.
    """

    def __init__(self, graph: Graph, settings: Settings, shapes: Mapping[str, Shape]) -> None:
        self._graph, self._settings = graph, settings
        self._variants: dict[str, list[tuple[_Template, int]]] = {}
        self._indexes: dict[str, range] = {}
        self._schedules: dict[str, CaseSchedule] = {}
        self._plans: list[_NodePlan] = []
        shape_sets, self._notes = choose_input_shapes(graph, shapes, settings.timeout)
        for subgraph_index, subgraph in enumerate(graph.subgraphs):
            iterators = [iter_templates(graph, subgraph_index, each) for each in shape_sets]
            self._plan_subgraph(subgraph_index, subgraph, zip(*iterators, strict=True))

    def _plan_subgraph(
        self,
        subgraph_index: int,
        subgraph: Subgraph,
        templates: Iterator[tuple[CaseTemplate | str, ...]],
    ) -> None:
        shape_nodes = find_shape_nodes(subgraph)
        producers: dict[Tensor, tuple[_NodePlan, CaseTemplate]] = {}
        for index, (node, (first, *others)) in enumerate(
            zip(subgraph.nodes, templates, strict=True)
        ):
            name = subgraph.tensors[node.outputs[0]].name if node.outputs else ""
            op = BUILTINS[node.builtin].op if node.builtin in BUILTINS else None
            plan = _NodePlan(
                AuditedNode(subgraph_index, index, node.builtin, name, "unchecked", op)
            )
            self._plans.append(plan)
            if index in shape_nodes:
                plan.node.status, plan.node.op = "shape", None
            elif op and not self._is_selected(op):
                plan.node.reason = "left out by --op"
            elif isinstance(first, str):
                plan.node.reason = first
            else:
                plan.unsupported = first.unsupported
                plan.case_indexes += self._add_cases(first)
                for other in others:
                    if not isinstance(other, str) and other.element_count <= _MAX_REPEATED_ELEMENTS:
                        plan.case_indexes += self._add_cases(other)
                if self._is_selected(GRAPH):
                    self._plan_pairs(plan, first, producers)
                producers[subgraph.tensors[node.outputs[0]]] = plan, first

    def _is_selected(self, op: str) -> bool:
        return not self._settings.ops or op in self._settings.ops

    def _plan_pairs(
        self,
        plan: _NodePlan,
        template: CaseTemplate,
        producers: Mapping[Tensor, tuple[_NodePlan, CaseTemplate]],
    ) -> None:
        for tensor in dict.fromkeys(template.open_inputs.values()):
            if tensor in producers:
                producer_plan, producer = producers[tensor]
                names = tuple(k for k, each in template.open_inputs.items() if each is tensor)
                if pair := make_pair_template(producer, template, names):
                    plan.pairs.append((producer_plan, self._add_cases(pair)))

    def _add_cases(self, template: _Template) -> range:
        """Return the indexes of the cases of `template`, which equal templates share."""
        if template.key not in self._indexes:
            variants = self._variants.setdefault(template.outline.op, [])
            is_small = template.element_count <= _SMALL_ELEMENTS
            has_variants = isinstance(template, CaseTemplate) and template.open_inputs and is_small
            count = _SMALL_VARIANTS if has_variants else 1
            self._indexes[template.key] = range(len(variants), len(variants) + count)
            variants += [(template, variant) for variant in range(count)]
        return self._indexes[template.key]

    def make_schedules(self, session: Session) -> list[CaseSchedule]:
        for op, variants in self._variants.items():
            (schedule,) = schedule_listed_cases(session, [each.outline for each, _ in variants])
            largest = max(template.element_count for template, _ in variants)
            self._schedules[op] = replace(
                schedule,
                listed=_LazyCases(variants, self._settings.seed),
                chunk_cases=max(_CHUNK_ELEMENTS // max(largest, 1), 1),
                keep=make_check,
            )
        return list(self._schedules.values())

    def collect_results(self) -> Audit:
        nodes = [self._collect_node(plan) for plan in self._plans]
        pairs = [indexes for plan in self._plans for _, indexes in plan.pairs]
        checked_pair_count = sum(
            any(
                check.status == "passed" or check.is_fault
                for name, check in self._get_worst_checks(GRAPH, indexes).items()
                if name != REFERENCE
            )
            for indexes in pairs
        )
        path = str(self._graph.path)
        return Audit(
            path, nodes, self._notes, pair_count=len(pairs), checked_pair_count=checked_pair_count
        )

    def _collect_node(self, plan: _NodePlan) -> AuditedNode:
        if not plan.node.op or not plan.case_indexes:
            return plan.node
        checks = self._get_worst_checks(plan.node.op, plan.case_indexes)
        for name, check in checks.items():
            if reason := plan.unsupported.get(strip_release(name)):
                checks[name] = Check("unsupported", reason, check.shapes)
        for producer, indexes in plan.pairs:
            assert producer.node.op
            producer_checks = self._get_worst_checks(producer.node.op, producer.case_indexes)
            for name, check in self._get_worst_checks(GRAPH, indexes).items():
                is_replaced = strip_release(name) in plan.unsupported | producer.unsupported
                if check.is_fault and not (
                    checks[name].is_fault or producer_checks[name].is_fault or is_replaced
                ):
                    suffix = f"together with node {producer.node.index} ({producer.node.builtin})"
                    checks[name] = structs.replace(check, detail=f"{check.detail}, {suffix}")
        if not checks[REFERENCE].is_fault:
            del checks[REFERENCE]
        return _set_node_status(plan.node, checks)

    def _get_worst_checks(self, op: str, indexes: Sequence[int]) -> dict[str, Check]:
        """Per backend, the most severe check among the cases `indexes` of `op`."""
        schedule = self._schedules[op]
        return {
            name: max((_get_check(schedule, index, name) for index in indexes), key=_get_severity)
            for name in schedule.lengths
        }


def _get_check(schedule: CaseSchedule, index: int, backend: str) -> Check:
    check = schedule.kept.get((index, backend)) or Check("skipped", "the run was interrupted")
    if check.status == "known" and check.finding:
        return structs.replace(check, finding=make_known_finding_id(check.finding, backend))
    return structs.replace(check, finding=schedule.finding_ids.get((index, backend)))


def _get_severity(check: Check) -> tuple[int, float]:
    error = math.inf if check.error is None else check.error
    return _STATUSES_BY_SEVERITY.index(check.status), error


def _set_node_status(node: AuditedNode, checks: dict[str, Check]) -> AuditedNode:
    # A fault of the reference is a finding, but does not affect the model.
    judged = [check for name, check in checks.items() if name != REFERENCE]
    if any(check.is_fault for check in judged):
        return structs.replace(node, status="affected", checks=checks)
    statuses = {check.status for check in judged}
    if "passed" in statuses and "skipped" not in statuses:
        return structs.replace(node, status="passed", checks=checks)
    reasons = (f"{name}: {c.detail}" for name, c in checks.items() if c.status != "passed")
    return structs.replace(node, reason="; ".join(reasons), checks=checks)
