"""Writes small kernels for the tests of `--impl`."""

import shlex
import textwrap

KERNEL_PREAMBLE = """\
import ctypes, os, sys, time
import numpy as np
import reference_ops

calls = []
"""
# Limits for a test that does not depend on size. Large cases take most of a run's time.
SMALL_CASES = {"elements": {"max": 1000}}


def make_pad_source(body="", *, limits=None, out=""):
    """A `pad` that runs `body`, where `right()` is the right result, and then returns that."""
    return (
        KERNEL_PREAMBLE
        + (f"LIMITS = {{'pad': {limits}}}\n" if limits else "")
        + f"def pad(x, value, *, low, high, interior, {out}):\n"
        + "    right = lambda: reference_ops.pad(x, value, low=low, high=high, interior=interior)\n"
        + textwrap.indent(textwrap.dedent(body), "    ")
        + "\n    return right()\n"
    )


def write_kernels(directory, files):
    """Writes the files, and returns an `--impl` option for each."""
    for name, source in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)
    return [word for name in files for word in ("--impl", name)]


def get_finding_kinds(result, names):
    """Per backend, the kinds of its new findings."""
    return {
        name: sorted(
            finding["kind"] for finding in result.new_findings if finding["backend"] == name
        )
        for name in names
    }


def get_only_finding(result, name):
    (finding,) = (finding for finding in result.new_findings if finding["backend"] == name)
    return finding


def run_repeat_command(cli, result, finding):
    """Runs the command that the summary printed for a finding."""
    assert f"repeat: {finding['command']}\n" in result.stdout
    return cli(*shlex.split(finding["command"])[1:])
