"""The protocol client, against small programs that write fixed bytes."""

import sys
from contextlib import ExitStack

import numpy as np
import pytest

from conformance.execution.channel import Channel, WorkerLostError
from conformance.execution.processes import ForkServer, Process

INT8_PAIR = '{"status": "ok", "dtype": "int8", "shape": [2], "bytes": 2}\n'


@pytest.fixture(scope="module")
def fork_server():
    server = ForkServer(sys.executable, ())
    yield server
    server.close()


@pytest.fixture
def open_channel(fork_server):
    with ExitStack() as cleanup:

        def open_to(script, *arguments):
            process = Process(fork_server, {"command": ["sh", "-c", script, "sh", *arguments]}, 60)
            cleanup.callback(process.close)
            return Channel(process)

        yield open_to


def read_loss(channel, timeout=60):
    with pytest.raises(WorkerLostError) as caught:
        channel.read_outcome(timeout)
    return caught.value.outcome


@pytest.mark.slow
def test_pipelined_replies_larger_than_the_pipe_arrive_in_order(open_channel):
    channel, size = open_channel("cat"), 1 << 20
    header = b'{"status": "ok", "dtype": "uint8", "shape": [%d], "bytes": %d}\n' % (size, size)
    channel.send(header + bytes([value]) * size for value in range(5))
    for value in range(5):
        np.testing.assert_array_equal(channel.read_outcome(60).output, np.full(size, value))


def test_reply_may_arrive_in_fragments(open_channel):
    script = 'printf %s "$1"; sleep 0.1; printf %s "$2"; sleep 0.1; printf B'
    channel = open_channel(script, INT8_PAIR[:9], INT8_PAIR[9:] + "A")
    assert channel.read_outcome(60).output.tolist() == [65, 66]


def test_payload_of_a_refusal_is_skipped(open_channel):
    refusal = '{"status": "refused", "message": "rank", "bytes": 3}\nxyz'
    channel = open_channel('printf %s "$1"', refusal + INT8_PAIR + "AB")
    first, second = channel.read_outcome(60), channel.read_outcome(60)
    assert (first.status, first.message, second.output.tolist()) == ("refused", "rank", [65, 66])


@pytest.mark.parametrize(
    ("ending", "signal", "message"),
    [("exit 3", "exit", "exited with status 3"), ("kill -ABRT $$", "SIGABRT", "died of SIGABRT")],
)
def test_replies_before_a_crash_are_delivered(open_channel, ending, signal, message):
    channel = open_channel(f'printf %s "$1"; echo reason >&2; {ending}', INT8_PAIR + "AB")
    channel.send([bytes(4 << 20)])
    assert channel.read_outcome(60).status == "ok"
    loss = read_loss(channel)
    assert (loss.status, loss.signal, loss.message) == ("crash", signal, message)
    assert loss.log == "reason"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("hello\n", "'hello'"),
        ('{"status": "fine"}\n', "fine"),
        (INT8_PAIR.replace("int8", "int7"), "unknown dtype 'int7'"),
        (INT8_PAIR.replace("int8", "int16"), "bytes should be 4"),
        (INT8_PAIR.replace("[2]", "[-2]"), "shape"),
    ],
)
def test_malformed_reply_is_a_protocol_crash(open_channel, reply, cause):
    loss = read_loss(open_channel('printf %s "$1"; sleep 60', reply))
    assert (loss.status, loss.signal) == ("crash", "protocol")
    assert cause in loss.message


def test_unterminated_header_is_a_protocol_crash(open_channel):
    assert "does not end" in read_loss(open_channel("cat /dev/zero")).message


@pytest.mark.parametrize("prefix", ["", INT8_PAIR + "A"])
def test_incomplete_reply_times_out(open_channel, prefix):
    loss = read_loss(open_channel('printf %s "$1"; sleep 60', prefix), timeout=0.1)
    assert (loss.status, loss.message) == ("hang", "gave no answer in 0.1 s")


def test_memory_of_a_child_process_counts(open_channel):
    allocate = "import time; data = b'x' * (64 << 20); time.sleep(60)"
    channel = open_channel('"$1" -c "$2"; true', sys.executable, allocate)
    channel.limit_growth(0, 48 << 20)
    loss = read_loss(channel)
    assert (loss.status, loss.signal) == ("crash", "memory")
