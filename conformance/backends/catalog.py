"""The backends by name, and how to start each one's workers."""

import platform
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from conformance.backends import plugins
from conformance.backends.environments import InstallError
from conformance.backends.releases import NodeReleases, PythonReleases, Releases
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.worker.runtime import Runtime

# The name of the reference ops in results.
REFERENCE = "impl"


def strip_release(name: str) -> str:
    """Return the backend name `name` without its `@VERSION`, if it has one."""
    return name.partition("@")[0]


@dataclass(frozen=True)
class MemoryLimit:
    """A worker's allowed growth: `base_bytes` plus `bytes_per_element`, up to `max_bytes`."""

    max_bytes: int = 1536 << 20
    base_bytes: int | None = None
    bytes_per_element: int = 0

    def compute_bytes(self, element_count: int) -> int:
        """The limit for a case of `element_count` elements, rounded down to a multiple of 2**20."""
        if self.base_bytes is None:
            return self.max_bytes
        scaled_bytes = (element_count >> 20 << 20) * self.bytes_per_element
        return min(self.base_bytes + scaled_bytes, self.max_bytes)


@dataclass(frozen=True)
class Backend:
    """How to start a backend, and the capabilities that the runner adapts to."""

    name: str
    about: str
    # Backends of one family share code, so they count once in blame. None for a user's kernel.
    family: str | None
    # What the fork server starts: {"module", "arguments"} for Python, or {"command"}.
    launch_spec: dict[str, Any]
    # Modules that the fork server imports once, for all workers of the backends that name them.
    preload: tuple[str, ...] = ()
    python: str = sys.executable
    # For a slow backend, the most cases per op that it gets without `--cases`.
    quota: int | None = None
    # Whether a worker may answer "unsupported", as it must when XNNPACK leaves a node alone.
    may_decline: bool = False
    # Whether its handshake may name a model format.
    may_run_models: bool = False
    start_timeout: float = 180
    how_to_get: str = ""
    # Where `NAME@VERSION` comes from.
    releases: Releases | None = None
    # Whether it is a runtime, of the suite or of a plugin. Otherwise it is a user's kernel.
    is_builtin: bool = True
    # Whether one case costs a compilation, so that shrinking gets fewer attempts.
    compiles: bool = False
    # Whether one process serves all calls until it fails, which exposes state between calls.
    keeps_process: bool = False
    # A call that initializes or compiles the kernel may exceed the timeout by this many timeouts.
    warm_up_timeouts: int = 0
    memory_limit: MemoryLimit = MemoryLimit()
    # Defaults for environment variables of the worker, as (name, value).
    environment: tuple[tuple[str, str], ...] = ()
    # A Node.js script that turns a request into a JavaScript reproducer. It takes the worker's
    # arguments.
    javascript_generator: Path | None = None

    @property
    def base_name(self) -> str:
        """The name without a release, as known findings list it."""
        return strip_release(self.name) if self.is_builtin else self.name


_COMPILED: dict[str, Any] = {"quota": 150, "compiles": True}
# The results for the built-in runtimes are about their CPU kernels.
_CPU_ONLY = (("CUDA_VISIBLE_DEVICES", ""),)
# Interpreters need little memory, and a runaway allocation takes time in proportion to the limit.
_INTERPRETED: dict[str, Any] = {
    "memory_limit": MemoryLimit(base_bytes=256 << 20, bytes_per_element=128)
}


def _make_python_backend(
    name: str, about: str, family: str, module: str, releases: PythonReleases, **fields: Any
) -> Backend:
    module = f"conformance.backends.{module}"
    return Backend(
        name,
        about,
        family,
        {"module": module, "arguments": [name]},
        preload=("conformance.worker.serve", module),
        how_to_get=f"its first use installs it, as does the extra op-conformance[{releases.extra}]",
        releases=releases,
        environment=_CPU_ONLY,
        **fields,
    )


def _make_tfjs_backend(kind: str, about: str, *packages: str) -> Backend:
    # Before 3.0 a backend did not register all its kernels, so it cannot say which it has.
    names = tuple(f"@tensorflow/tfjs-{name}" for name in (*packages, "core"))
    worker = Path(__file__).parent / "tfjs" / "worker.js"
    return Backend(
        f"tfjs-{kind}",
        about,
        "tfjs",
        {"command": ["node", str(worker), kind]},
        may_decline=True,
        javascript_generator=worker.with_name("program.js"),
        how_to_get="it needs Node.js and npm, and its first use installs it",
        releases=NodeReleases(names, oldest="3.0.0", pinned=TFJS_RELEASE),
    )


TFJS_RELEASE = "4.22.0"
# The smaller package has wheels only for this platform.
_IS_X86_LINUX = (sys.platform, platform.machine()) == ("linux", "x86_64")
_TF_PACKAGE = "tensorflow-cpu" if _IS_X86_LINUX else "tensorflow"
_TF_RELEASES = PythonReleases(_TF_PACKAGE, oldest="2.14.1", pinned="2.22.1", extra="tensorflow")
_JAX_RELEASES = PythonReleases("jax", oldest="0.4.30", pinned="0.12.2", extra="jax")
LITERT_RELEASES = PythonReleases("ai-edge-litert", oldest="1.1.0", pinned="2.5.1", extra="litert")
_LITERT = ("litert", "litert.runtime", LITERT_RELEASES)
_TENSORFLOW = ("tensorflow.runtime", _TF_RELEASES)

DEFAULT_BACKENDS = {
    backend.name: backend
    for backend in (
        _make_python_backend("tf", "TensorFlow's eager kernels", "tensorflow", *_TENSORFLOW),
        _make_python_backend(
            "tf-xla",
            "TensorFlow with jit_compile",
            "xla",
            *_TENSORFLOW,
            may_decline=True,
            **_COMPILED,
        ),
        _make_python_backend("litert", "LiteRT's optimized kernels", *_LITERT, **_INTERPRETED),
        _make_python_backend("litert-ref", "LiteRT's reference kernels", *_LITERT, **_INTERPRETED),
        _make_python_backend(
            "litert-xnnpack",
            "LiteRT's XNNPACK delegate",
            *_LITERT,
            may_decline=True,
            **_INTERPRETED,
        ),
        _make_python_backend(
            "jax", "JAX under jit", "xla", "jax.runtime", _JAX_RELEASES, **_COMPILED
        ),
        _make_python_backend(
            "stablehlo",
            "StableHLO's reference interpreter",
            "stablehlo",
            "stablehlo.runtime",
            _JAX_RELEASES,
            quota=500,
        ),
    )
}

ON_REQUEST = {
    backend.name: backend
    for backend in (
        _make_python_backend(
            "tf-graph",
            "tf.function with Grappler, without XLA",
            "tensorflow",
            *_TENSORFLOW,
            **_COMPILED,
        ),
        _make_python_backend(
            "litert-converted",
            "TensorFlow through TFLiteConverter, on LiteRT",
            "litert",
            "converted.runtime",
            replace(_TF_RELEASES, extra="runtimes", dependencies=(LITERT_RELEASES,)),
            may_decline=True,
            **_COMPILED,
        ),
        _make_tfjs_backend("cpu", "TensorFlow.js's JavaScript kernels", "backend-cpu"),
        _make_tfjs_backend(
            "wasm", "TensorFlow.js's WebAssembly kernels", "backend-wasm", "backend-cpu"
        ),
    )
}
BACKENDS = DEFAULT_BACKENDS | ON_REQUEST


def register_backend(
    name: str, start: Callable[[], Runtime], *, about: str, family: str = "", **fields: Any
) -> None:
    """Add a backend that `--backend NAME` selects.

    Args:
        name: Letters, digits, `-` and `_`.
        start: Returns the `Runtime`. It runs in each worker, so it imports the runtime in its body.
        about: A short description.
        family: Backends that share code share a family, and are one witness. The default is `name`.
        **fields: Further fields of `Backend`, such as `quota` and `compiles`.
    """
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise ConformanceError(f"a backend's name has letters, digits, - and _, got {name!r}")
    if name in BACKENDS or name == REFERENCE:
        raise ConformanceError(f"backend {name!r} is registered twice")
    plugins.START_FUNCTIONS[name] = start
    launch_spec = {"module": plugins.__name__, "arguments": [name]}
    launch_spec |= plugins.make_worker_setup(None, [start])
    preload = ("conformance.worker.serve", plugins.__name__)
    BACKENDS[name] = Backend(name, about, family or name, launch_spec, preload, **fields)


def parse_name(name: str) -> tuple[Backend, Releases | None, str | None]:
    """Split `NAME` or `NAME@VERSION` into the backend, its releases and the version."""
    base, at, version = name.partition("@")
    if base not in BACKENDS:
        raise make_unknown_name_error("backend", base, BACKENDS)
    backend = BACKENDS[base]
    if at:
        if backend.releases is None:
            raise ConformanceError(f"{name}: the plugin backend {base} has no other releases")
        try:
            backend.releases.check_version(version)
        except ConformanceError as error:
            raise ConformanceError(f"{name}: {error}") from None
    return backend, backend.releases, version or None


def get_backend(name: str) -> Backend:
    """The backend, ready to start: a release that is not in the cache is installed first."""
    backend, releases, version = parse_name(name)
    if releases is None:
        return backend
    if isinstance(releases, PythonReleases):
        runtime = backend.launch_spec["module"].split(".")[2]
        backend = replace(
            backend, launch_spec=backend.launch_spec | plugins.make_worker_setup(runtime)
        )
    try:
        if isinstance(releases, NodeReleases):
            directory = releases.install_version(version or releases.pinned)
            command = [*backend.launch_spec["command"], str(directory)]
            return replace(backend, name=name, launch_spec={"command": command})
        if version is None and releases.is_installed():
            return backend
        directory = releases.install_version(version or releases.pinned)
    except InstallError as error:
        message = f"{name} cannot be installed: {error}"
        if version is None and isinstance(releases, PythonReleases):
            message += (
                f"; for use offline, install the extra op-conformance[{releases.extra}] "
                "in a Python 3.14 environment"
            )
        raise InstallError(message) from None
    python, how_to_get = (
        directory / "bin" / "python",
        f"delete {directory} to have it installed again",
    )
    if not python.exists():
        raise ConformanceError(
            f"{name}: the Python that it was installed for is gone; {how_to_get}"
        )
    backend = replace(backend, python=str(python), how_to_get=how_to_get)
    if version is None:
        return backend
    arguments = [backend.name, backend.launch_spec["module"], releases.package]
    return replace(
        backend,
        name=name,
        launch_spec=backend.launch_spec
        | {"module": "conformance.backends.version_compatibility", "arguments": arguments},
    )


def is_installed(backend: Backend) -> bool:
    """Whether the pinned release of `backend` is in this environment or in the cache."""
    releases = backend.releases
    if releases is None or (isinstance(releases, PythonReleases) and releases.is_installed()):
        return True
    return releases.get_directory(releases.pinned).is_dir()


def find_litert_package() -> Path:
    """Return the directory of the package `ai_edge_litert`, which is installed if necessary."""
    python = get_backend("litert").python
    if python == sys.executable:
        return Path(str(distribution(LITERT_RELEASES.package).locate_file("ai_edge_litert")))
    return next(Path(python).parents[1].glob("lib/python*/site-packages/ai_edge_litert"))
