"""Commands for a run or a daemon that is stopped, as by Ctrl-Z, act when it is continued."""

import signal

import pytest

import lab
from lab.control import ECHO_PORT, Daemon, is_open
from test_workload_terminal import PROMPT, Terminal

pytestmark = pytest.mark.only_as("user")
ECHO = f"echo.test:{ECHO_PORT}"
# The kernel discards SIGTSTP for a process group whose parents are all in other sessions.
AS_JOB = {"start_new_session": False, "process_group": 0}

# Its child ignores the stop, and sends when it is told to.
SENDS_WHILE_STOPPED = f"""
import os, signal, socket, sys
link = socket.create_connection(("echo.test", {ECHO_PORT}))
link.sendall(b"before")
link.recv(6)
if os.fork():
    os.wait()
    sys.exit()
signal.signal(signal.SIGTSTP, signal.SIG_IGN)
print("up", flush=True)
input()
link.sendall(b"after")
print("sent", flush=True)
try:
    print("got", link.recv(5))
except OSError:
    print("got", b"")
"""


def stop(process, number=signal.SIGTSTP):
    process.signal(number)
    lab.wait_until(lambda: lab.proc_status(process.pid, "State")[0] == "T", "Postern to stop")


def leave(postern, *words):
    done = postern(*words)
    assert done.status == 1 and "will act on this when it is continued" in done.stderr


@pytest.mark.only_as("root", "user")
@pytest.mark.parametrize("words", [["cut", "agent"], ["cut", "--all"], ["reload", "agent"]])
def test_nothing_leaves_a_stopped_run_before_the_command_has_acted(postern, world, words):
    server = world.serve("echo.test", ECHO_PORT)
    policy = postern.write("policy.yaml", f"allow: ['{ECHO}']")
    run = postern.start(["--name", "agent", "--policy", policy], lab.python(SENDS_WHILE_STOPPED),
                        **AS_JOB)
    run.wait_for_output("up")
    stop(run)
    postern.write("policy.yaml", "allow: []")
    leave(postern, "grant", "agent", "other.test")  # an earlier command must not let traffic go
    leave(postern, *words)
    run.send()
    run.wait_for_output("sent")
    run.signal(signal.SIGCONT)
    assert "got b''" in run.wait().stdout
    assert server.received == b"before"
    actions = ["cut", "grant"] if words[0] == "cut" else ["grant", "reload"]  # a cut goes first
    assert [(record["action"], record["uid"]) for record in run.find("policy")] == [
        (action, postern.uid) for action in actions]


def test_ctrl_z_cut_and_fg_at_a_shell(postern, world):
    origin, terminal = world.origin("example.test"), Terminal(postern)
    terminal.type("postern run --name a --allow example.test -- "
                  "sh -c 'echo ready; read _; curl -s example.test'\n", "ready")
    assert "Stopped" in terminal.type("\x1a", PROMPT)
    terminal.type("postern cut a; fg\n", "example.test")
    terminal.type("\n", PROMPT)
    assert terminal.status() == 6 and not origin.connections


def test_a_grant_acts_a_bad_one_is_reported_and_a_question_promises_nothing(postern, world):
    origin = world.origin("example.test")
    run = postern.start("--name agent", "echo up; read _; curl -sS example.test", **AS_JOB)
    run.wait_for_output("up")
    stop(run)
    leave(postern, "grant", "agent", "no such rule")
    leave(postern, "grant", "agent", "example.test")
    assert "try again" in postern("ls").stderr
    run.signal(signal.SIGCONT)
    assert origin.greeting in run.wait().stdout
    assert "did not wait for its answer failed" in run.stderr


def test_a_stopped_daemon_acts_too_but_not_for_another_namespace(postern, world):
    world.serve("echo.test", ECHO_PORT)
    daemon = Daemon(postern, "--allow", ECHO)
    flow = daemon.attach("job").hold("echo.test")
    stop(daemon.process, signal.SIGSTOP)
    postern.direct(["unshare", "--map-current-user", postern.binary, "grant", "job", "*",
                    "--control", daemon.control])
    leave(postern, "cut", "job", "--control", daemon.control)
    daemon.process.signal(signal.SIGCONT)
    daemon.process.wait_for_record("close", why="cut")
    assert not is_open(flow) and daemon.show("job")["grants"] == []
    assert "other namespaces" in daemon.process.stderr
