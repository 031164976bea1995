"""The output of `conformance backends`, rendered from each backend's handshake."""

from collections import defaultdict
from collections.abc import Collection

from conformance.backends.catalog import ON_REQUEST
from conformance.backends.environments import get_cache_directory
from conformance.backends.releases import NodeReleases
from conformance.core.conditions import format_condition
from conformance.core.errors import ConformanceError
from conformance.execution.worker import Worker
from conformance.ops import get_op_names
from conformance.report import wording


def describe_backend(worker: Worker, *, required: bool) -> list[str]:
    """A backend that does not start is an error if it is `required`."""
    backend = worker.backend
    try:
        handshake = worker.handshake
    except ConformanceError as error:
        if required:
            raise
        return [f"{backend.name}: {backend.about}", f"  {error}", f"  get it: {backend.how_to_get}"]
    lines = [f"{wording.format_release(backend.name, handshake.version)}: {backend.about}"]
    missing_ops = defaultdict(list)
    for op in get_op_names():
        support = handshake.ops.get(op)
        if support is None:
            missing_ops[handshake.get_missing_op_reason(op)].append(op)
            continue
        lines.append(
            f"  {op}: {support.how}" + (f" ({support.composed})" if support.composed else "")
        )
        if support.conventions:
            lines.append(f"    conventions: {', '.join(support.conventions)}")
        if support.limits:
            lines.append(f"    only {format_condition(support.limits)}")
        lines += [
            f"    unsupported if {format_condition(when)}: {reason}"
            for reason, when in support.unsupported.items()
        ]
    return lines + [
        f"  {', '.join(ops)}: unsupported: {reason}" for reason, ops in missing_ops.items()
    ]


def describe_on_request(described: Collection[str]) -> list[str]:
    """The other backends, of which this starts and installs none."""
    lines = ["On request, with --backend:"]
    for name, backend in ON_REQUEST.items():
        if name in described:
            continue
        releases, version, state = backend.releases, "", "it uses the packages of tf and litert"
        if isinstance(releases, NodeReleases):
            version = f" {releases.pinned}"
            state = (
                "installed"
                if releases.get_directory(releases.pinned).is_dir()
                else backend.how_to_get
            )
        lines += [f"  {name}{version}: {backend.about}", f"    {state}"]
    return [
        *lines,
        "  NAME@VERSION: another release of any backend, such as litert@2.1.6",
        f"    its first use installs it into {get_cache_directory()}",
    ]
