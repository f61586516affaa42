"""A command that works against its supervisor cannot stall it, blind it, or use its files."""

import errno
import os
import signal

import pytest

import lab
from lab import seal


@pytest.mark.only_as("user")
def test_filling_stderr_at_the_last_moment_does_not_hold_up_the_timeout(postern):
    """strace makes the command win the race: the pipe is full, but seemed to have room."""
    reader, writer = os.pipe()
    log = postern.home / "log"
    run = postern.spawn(
        ["strace", "-qq", "-o", "/dev/null", "-e", "inject=?poll,ppoll:retval=1",
         "-E", "ASAN_OPTIONS=detect_leaks=0", postern.binary, "run", "--log", log,
         "--timeout", "2s", "--", "sh", "-c",
         "head -c 65536 /dev/zero >&2; getent hosts denied.test; sleep 60"],
        log=log, stderr=writer)
    postern.callback(os.close, reader)
    os.close(writer)
    run.wait_for_record("stop", why="timeout")
    assert run.find("dns", decision="deny")


def test_it_cannot_have_a_descriptor_send_sigstop(postern):
    """A terminal sends that signal to its foreground group, which holds the supervisor."""
    attempt = lab.python("""
import fcntl, os, sys
try:
    fcntl.fcntl(os.pipe()[0], fcntl.F_SETSIG, int(sys.argv[1]))
except OSError as error:
    sys.exit(error.errno)
""")
    assert postern.run("", attempt + [int(signal.SIGUSR1)]).status == 0
    assert postern.run("", attempt + [int(signal.SIGSTOP)]).status == errno.EPERM


@pytest.mark.only_as("user")
def test_a_flood_of_packets_hides_no_attempt_on_metadata(postern):
    postern.write("policy.yaml", "cut_on: [metadata]\n")
    run = postern.run("--policy policy.yaml --quiet", lab.python(f"""
import socket
sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
for port in range(1000, 21000):
    sender.sendto(b"", ("{lab.METADATA}" if port == 20000 else "{lab.DEAD}", port))
"""))
    assert run.find("lost")
    assert run.one("packet", reason="metadata")
    assert run.one("policy", action="cut")


@pytest.mark.only_as("user")
def test_a_policy_that_the_host_renames_away_is_protected_again(postern):
    """As an editor that keeps a backup does. No mount goes, so the kernel tells nobody."""
    policy = postern.write("policy.yaml", "allow: [a.test]\n")
    run = postern.start("--policy policy.yaml", """echo ready; read x
                        while test -w policy.yaml; do sleep 0.05; done""")
    run.wait_for_output("ready")
    policy.rename(postern.home / "policy.yaml~")
    postern.write("policy.yaml", "allow: []\n")
    assert run.wait(10).status == 0


@pytest.mark.only_as("root")
def test_under_sudo_the_callers_state_folder_is_hidden(postern, world):
    postern.write("caller/.local/state/postern/daemon/key", "classified")
    seal.give_to_user(postern.home)
    world.write_etc("passwd", f"caller:x:{seal.UID}:{seal.UID}::{postern.home}/caller:/bin/sh\n")
    run = postern.run("", "id -un; grep -r classified ~/.local", env={"SUDO_UID": seal.UID})
    assert run.stdout == "caller\n"


@pytest.mark.only_as("user")
def test_the_state_of_the_daemon_that_the_variable_names_is_hidden(postern):
    postern.write("control.state/key", "classified")
    run = postern.run("", "grep -r classified . || echo hidden",
                      env={"POSTERN_CONTROL": postern.home / "control"})
    assert run.stdout == "hidden\n"


@pytest.mark.only_as("user")
def test_it_cannot_make_the_folder_where_cut_looks_for_sockets(postern):
    """A runtime folder that is also home cannot be covered whole."""
    run = postern.run("", "mkdir -p postern/named || echo refused",
                      env={"XDG_RUNTIME_DIR": postern.home})
    assert run.stdout == "refused\n"


@pytest.mark.only_as("root")
def test_another_users_daemon_cannot_have_root_read_files_for_it(postern):
    with lab.Postern("user") as user:
        daemon = user.serve(listen=False)
        policy = user.write("job.yaml", "allow: [a.test]\n")
        assert user("attach", "job", "--policy", policy, "--control", daemon.control).status == 0
        token = postern.write("token", "classified", 0o600)
        policy.write_text(f"secrets: {{A: {{from: 'file:{token}', to: a.test}}}}")
        reload = postern("reload", "job", "--control", daemon.control)
        saved = (daemon.state / "sandboxes/job/state.json").read_text()
        assert user("detach", "job", "--control", daemon.control).status == 0
    assert "classified" not in saved
    assert reload.status == 1 and "no value came for the secret" in reload.stderr
