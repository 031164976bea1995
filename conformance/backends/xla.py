"""Limits that JAX and TensorFlow both have from their compiler."""

from pathlib import Path

from conformance.core.conditions import Condition

# VCVTNEPS2BF16 flushes subnormals. It comes with AVX512-BF16 and with AVX-NE-CONVERT; Linux does
# not list the latter, but every processor that has it also has AVX-VNNI.
_FLUSHING_FLAGS = {"avx512_bf16", "avx_vnni"}


def may_flush_bfloat16(cpuinfo: str) -> bool:
    """Return whether narrowing to bfloat16 may flush subnormals on a processor.

    Args:
        cpuinfo: The content of /proc/cpuinfo. Without x86 flags in it, the result is True.
    """
    lines = (line.split() for line in cpuinfo.splitlines() if line.startswith("flags"))
    flags = set(next(lines, ()))
    return "sse2" not in flags or bool(flags & _FLUSHING_FLAGS)


def _read_cpuinfo() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text("utf-8") if path.exists() else ""


# XLA widens bfloat16 even to move it, so every op narrows it again.
UNSUPPORTED: dict[str, Condition] = (
    {"by design, XLA may flush bfloat16 subnormals on this processor": {"bfloat16_subnormal": True}}
    if may_flush_bfloat16(_read_cpuinfo())
    else {}
)
