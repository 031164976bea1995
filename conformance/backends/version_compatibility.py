"""Starts a worker on another release, and removes what that release lacks from its handshake."""

import re
import sys
import tomllib
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path

from conformance.core.errors import ConformanceError
from conformance.worker.runtime import Runtime


def start(name: str, module: str, package: str) -> Runtime:
    installed = distribution(package)
    location = Path(str(installed.locate_file(""))).resolve()
    if not location.is_relative_to(Path(sys.prefix).resolve()):
        raise ConformanceError(f"PYTHONPATH hides it with the {package} in {location}")
    runtime: Runtime = import_module(module).start(name)
    history = tomllib.loads(
        Path(__file__).with_name("version_compatibility.toml").read_text("utf-8")
    )
    release = parse_release(installed.version)
    for entry in history["added"]:
        if name not in entry["backends"] or release >= parse_release(entry["in"]):
            continue
        reason = f"support for {entry['what']} came with {entry['in']}"
        if "ops" not in entry:
            raise ConformanceError(reason)
        for op in runtime.ops.keys() & entry["ops"]:
            if "when" in entry:
                runtime.ops[op]["unsupported"][reason] = entry["when"]
            else:
                del runtime.ops[op]
                runtime.lacks[op] = reason
    return runtime


def parse_release(version: str) -> list[int]:
    """Parse `version`, ignoring a pre-release suffix. Workers cannot import `packaging`."""
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
