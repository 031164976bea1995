"""`--impl exec:COMMAND` with programs that break the protocol."""

import shlex
import sys
from dataclasses import replace

import pytest
from user_kernels import get_finding_kinds, get_only_finding

from conformance.backends.user.backend import make_user_backend
from conformance.config.settings import Settings
from conformance.core.errors import ConformanceError
from conformance.execution.session import Session

HANDSHAKE = '{"protocol":1,"ops":{"pad":{"validates":false}}}'


def make_shell_target(script):
    return f"exec:sh -c {shlex.quote(script)}"


def make_echo_target(*lines):
    return make_shell_target(
        "".join(f"echo {shlex.quote(line)}; " for line in lines) + "cat >/dev/null"
    )


STARTS = {
    "exec:./missing": "cannot run ./missing: No such file",
    make_shell_target(
        "echo no licence >&2; exit 3"
    ): "exited with status 3; its log ends: no licence",
    make_shell_target("kill -SEGV $$"): "died of SIGSEGV",
    make_echo_target("Welcome!"): "wrote 'Welcome!' on standard output, which is not the protocol",
    "exec:head -c 3000000 /dev/zero": "the line does not end",
    "exec:cat": "no answer in 2 s",
    make_echo_target('{"protocol":2,"ops":{"pad":{}}}'): "it speaks protocol 2, not 1",
    make_echo_target('{"protocol":1}'): "its handshake declares no op",
    make_echo_target('{"protocol":1,"error":"no board"}'): "did not start: no board",
    make_echo_target('{"protocol":1,"ops":{"padd":{}}}'): "did you mean pad?",
    make_echo_target('{"protocol":1,"ops":{"pad":{"limit":{}}}}'): "unknown field `limit`",
    make_echo_target('{"protocol":1,"ops":{"pad":{"limits":{"ranks":1}}}}'): "did you mean rank?",
}


@pytest.fixture(scope="module")
def session():
    backends = [make_user_backend(target) for target in STARTS]
    quick = [replace(b, start_timeout=2) if b.name == "exec:cat" else b for b in backends]
    with Session(quick, Settings(shipped_known=False)) as session:
        yield session


@pytest.mark.slow
@pytest.mark.parametrize("target", STARTS)
def test_a_program_that_does_not_start_is_explained(session, target):
    with pytest.raises(ConformanceError) as raised:
        _ = session.workers[target].handshake
    assert STARTS[target] in str(raised.value)


@pytest.mark.parametrize("target", ["", "exec:", "exec: ", "exec:./kernel 'open"])
def test_a_command_that_cannot_be_read_is_refused(target):
    with pytest.raises(ConformanceError):
        make_user_backend(target)


def test_a_broken_reply_is_a_finding_that_says_what_was_wrong(cli, tmp_path):
    (tmp_path / "fake.py").write_text(
        f"import sys\nprint({HANDSHAKE!r}, flush=True)\nsys.stdin.buffer.readline()\n"
        "print(sys.argv[1], end='\\n' * bool(sys.argv[1]), flush=True)\n"
    )
    replies = {
        "": "exited with status 0",
        "debug: got a case": "wrote 'debug: got a case' on standard output",
        '{"status":"fine"}': "Invalid enum value 'fine'",
        '{"status":"ok","dtype":"int32","shape":[2],"bytes":2}': "bytes should be 8",
        '{"status":"ok","dtype":"int32","shape":[2],"bytes":8}': "exited with status 0",
    }
    targets = {
        f"exec:{shlex.join([sys.executable, '-S', 'fake.py', reply])}": words
        for reply, words in replies.items()
    }
    result = cli("run", *(f"--impl={target}" for target in targets), "--cases", 1)
    assert get_finding_kinds(result, targets) == {target: ["crash"] for target in targets}
    for target, words in targets.items():
        assert words in get_only_finding(result, target)["detail"]
