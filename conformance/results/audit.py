"""The `audit` member of `results.json`, and the sentences that its reports share."""

from collections import Counter, defaultdict
from typing import Literal

import msgspec


class Check(msgspec.Struct, omit_defaults=True):
    """What one backend did on the worst of a node's cases."""

    status: Literal["passed", "unsupported", "skipped", "known", "new"]
    # Completes a sentence that starts with the backend's name, or says why it did not run.
    detail: str = ""
    # The case's shapes and dtype.
    shapes: str = ""
    kind: str | None = None
    # The id of an entry in `findings`.
    finding: str | None = None
    # The largest distance of a wrong element from the reference's; in steps for integers.
    error: float | None = None
    in_steps: bool = False
    # `error` times the scale, for quantized data.
    real_error: float | None = None

    @property
    def is_fault(self) -> bool:
        return self.status in ("known", "new")

    @property
    def size(self) -> str:
        if self.error is None:
            return "wrong values" if self.kind == "values" else self.kind or ""
        if not self.in_steps:
            return f"off by up to {self.error:.3g}"
        text = f"off by up to {self.error:.0f} step{'' if self.error == 1 else 's'}"
        return text if self.real_error is None else f"{text} ({self.real_error:.3g} dequantized)"

    @property
    def text(self) -> str:
        if not self.is_fault:
            return self.status + (f": {self.detail}" if self.detail else "")
        return f"{self.size} at {self.shapes}; {self.status} fault; it {self.detail}"


class AuditedNode(msgspec.Struct, omit_defaults=True):
    subgraph: int
    index: int
    builtin: str
    # The name of its first output.
    tensor: str
    status: Literal["affected", "passed", "unchecked", "shape"]
    op: str | None = None
    # Why it was not checked.
    reason: str = ""
    # Per backend.
    checks: dict[str, Check] = {}

    @property
    def location(self) -> str:
        return f"subgraph {self.subgraph}, node {self.index}"

    @property
    def title(self) -> str:
        return f"{self.location}: {self.builtin}, tensor {self.tensor}"

    @property
    def check_lines(self) -> list[str]:
        return [f"{backend}: {check.text}" for backend, check in self.checks.items()]


class Audit(msgspec.Struct):
    model: str
    nodes: list[AuditedNode]
    # How dynamic shapes were settled.
    notes: list[str] = []
    # The least share of nodes that must be checked for the audit to pass.
    min_coverage: float = 0
    # Pairs of connected nodes that both have a case, and those of them that a backend ran.
    pair_count: int = 0
    checked_pair_count: int = 0

    @property
    def data_node_count(self) -> int:
        """The nodes that compute on tensor data, as opposed to shapes."""
        return len(self.nodes) - len(self.select_nodes("shape"))

    @property
    def checked_count(self) -> int:
        return self.data_node_count - len(self.select_nodes("unchecked"))

    @property
    def coverage(self) -> float:
        return self.checked_count / max(self.data_node_count, 1)

    @property
    def coverage_text(self) -> str:
        return f"{self.checked_count:,} of {self.data_node_count:,} nodes ({self.coverage:.1%})"

    @property
    def scope_notes(self) -> list[str]:
        """What `coverage_text` leaves out: shape nodes, pairs, and the unchecked builtins."""
        shape_count = len(self.select_nodes("shape"))
        unchecked = Counter(node.builtin for node in self.select_nodes("unchecked")).most_common()
        pairs = f"{self.checked_pair_count:,} of {self.pair_count:,}"
        notes = [
            shape_count and f"Nodes that only compute shapes, counted apart: {shape_count:,}.",
            self.pair_count and f"Connected pairs of nodes checked together: {pairs}.",
            unchecked and f"Not checked: {', '.join(f'{n} {name}' for name, n in unchecked)}.",
        ]
        return [note for note in notes if isinstance(note, str)]

    @property
    def incomplete_reasons(self) -> list[str]:
        if not self.checked_count:
            return [f"nothing was checked: {self.unchecked_reason}"]
        if self.coverage < self.min_coverage:
            return [f"checked {self.coverage_text}, below --min-coverage {self.min_coverage:g}"]
        return []

    def select_nodes(self, status: str) -> list[AuditedNode]:
        return [node for node in self.nodes if node.status == status]

    @property
    def affected(self) -> list[AuditedNode]:
        return self.select_nodes("affected")

    @property
    def unchecked_groups(self) -> list[tuple[str, str, list[AuditedNode]]]:
        """(builtin, reason, nodes), those of the suite's own ops first."""
        groups = defaultdict(list)
        for node in sorted(self.select_nodes("unchecked"), key=lambda node: node.op is None):
            groups[node.builtin, node.reason].append(node)
        return [(*key, nodes) for key, nodes in groups.items()]

    @property
    def unchecked_reason(self) -> str:
        for builtin, reason, nodes in self.unchecked_groups:
            if nodes[0].op:
                return f"{builtin} at {nodes[0].location}: {reason}"
        return "the model has no node of an op that the suite knows"

    @property
    def verdict(self) -> str:
        affected, passed = len(self.affected), len(self.select_nodes("passed"))
        rest = f"{self.data_node_count - affected - passed:,} not checked"
        if affected:
            share = f"{affected:,} of {self.data_node_count:,}"
            return f"{share} nodes affected; {passed:,} passed, {rest}."
        if passed:
            return f"No checked node is affected: {passed:,} passed, {rest}."
        return f"No node passed: {rest}."
