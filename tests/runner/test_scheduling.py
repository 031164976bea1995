from itertools import islice

from conformance.backends.catalog import BACKENDS, REFERENCE
from conformance.config.settings import Settings
from conformance.evaluation.case_stream import CaseStream
from conformance.execution.session import Session
from conformance.runner.scheduling import CaseSchedule, iter_chunks


def list_chunks(lengths, limit=None, **options):
    session = Session([BACKENDS[name] for name in lengths], Settings(**options))
    lengths = lengths | {REFERENCE: max(lengths.values())}
    schedules = [CaseSchedule(CaseStream(op, 0), lengths) for op in ("exp", "conv2d")]
    return list(islice(iter_chunks(session, schedules), limit))


def list_indexes(chunks, backend):
    own = [chunk for chunk in chunks if chunk.schedule == 0]
    return sorted(i for chunk in own for i in chunk.indexes[: chunk.counts.get(backend, 0)])


def test_shards_give_each_backend_its_prefix_once():
    lengths = {"litert": 1500, "jax": 130}
    chunks = [chunk for i in (1, 2, 3) for chunk in list_chunks(lengths, shard=(i, 3))]
    for name, length in lengths.items():
        assert list_indexes(chunks, name) == list(range(length))


def test_a_timed_run_starts_with_a_small_chunk_of_each_op_for_every_backend():
    chunks = list_chunks({"litert": 1000, "jax": 20}, 40, seconds=60)
    assert [chunk.schedule for chunk in chunks] == [1, 0] * 20
    assert all(0 < chunk.counts["jax"] <= 3 < chunk.counts["litert"] for chunk in chunks[:2])
    indexes = list_indexes(chunks, "litert")
    assert indexes == list(range(len(indexes)))
    assert len(indexes) > 1000


def test_a_timed_run_ends_at_the_requested_case_count():
    chunks = list_chunks({"litert": 90, "jax": 90}, seconds=60, cases=90)
    assert list_indexes(chunks, "jax") == list_indexes(chunks, "litert") == list(range(90))
