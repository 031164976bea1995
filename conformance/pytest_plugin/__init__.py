"""The pytest plugin. A test that takes `conformance_pair` runs once per op and backend.

Name it in the top conftest.py: `pytest_plugins = ["conformance.pytest_plugin"]`.
"""

from typing import TYPE_CHECKING

import pytest

from conformance.core.errors import ConformanceError
from conformance.pytest_plugin.options import add_options, read_options
from conformance.pytest_plugin.reporter import PAIR_FIXTURE, Reporter

if TYPE_CHECKING:
    from conformance.pytest_plugin.worker_pool import WorkerPool

_REPORTER = pytest.StashKey[Reporter]()
_WORKER_POOL: pytest.StashKey[WorkerPool] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "conformance: tests one op on one backend")
    try:
        config.stash[_REPORTER] = Reporter(read_options(config))
    except ConformanceError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(config.stash[_REPORTER])


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if PAIR_FIXTURE not in metafunc.fixturenames:
        return
    # NumPy and the runner load only for a session that has such tests.
    from conformance.pytest_plugin.pair import list_pairs
    from conformance.pytest_plugin.worker_pool import WorkerPool

    config = metafunc.config
    reporter = config.stash[_REPORTER]
    try:
        if _WORKER_POOL not in config.stash:
            config.stash[_WORKER_POOL] = WorkerPool(reporter)
            config.add_cleanup(config.stash[_WORKER_POOL].close)
        pairs = list_pairs(config.stash[_WORKER_POOL])
    except ConformanceError as error:
        reporter.add_error(error)
        raise pytest.Collector.CollectError(str(error)) from None
    marks = pytest.mark.conformance
    metafunc.parametrize(PAIR_FIXTURE, [pytest.param(p, id=repr(p), marks=marks) for p in pairs])
