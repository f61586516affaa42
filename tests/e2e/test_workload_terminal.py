"""Job control, under an interactive bash on a real terminal."""

import os
import pty
import select
import signal

import pytest

import lab
from lab import seal

PROMPT = "prompt> "


class Terminal:
    def __init__(self, postern):
        self.master, slave = pty.openpty()
        postern.callback(os.close, self.master)
        if not postern.is_root:
            seal.give_to_user(slave)
        # A suite that was started in the background ignores SIGINT, and so would the shell.
        self.shell = postern.spawn(
            ["env", "--default-signal", "setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            start_new_session=False,
            stdin=slave, stdout=slave, stderr=slave, env={"PS1": PROMPT, "TERM": "dumb"})
        postern.callback(self.shell.signal, signal.SIGKILL)
        os.close(slave)
        self.unread = ""
        self.type("stty -echo; set -b; echo $((6*7))\n", f"42\r\n{PROMPT}")

    def settle(self):
        """A person's next key does not come while the last one's signals are still in flight."""
        def is_still():
            try:
                return all(lab.proc_status(pid, "State")[0] in "STZ"
                           for pid in self.shell.descendants() * 3)
            except OSError:
                return False

        lab.wait_until(is_still, "the job to settle")

    def type(self, keys, until):
        """Returns what the screen showed, up to `until`."""
        self.settle()
        os.write(self.master, keys.encode())
        while until not in self.unread:
            assert select.select([self.master], [], [], 20)[0], f"no {until!r} in {self.unread!r}"
            self.unread += os.read(self.master, 4096).decode()
        before, _, self.unread = self.unread.partition(until)
        return before

    def status(self):
        self.type("echo status=$?.\n", "status=")
        return int(self.type("", "."))


@pytest.fixture
def terminal(postern):
    return Terminal(postern)


def test_it_has_the_terminal(terminal):
    name = terminal.type("tty\n", PROMPT)
    assert terminal.type("postern run -- sh -c 'tty > /dev/tty'\n", PROMPT) == name


@pytest.mark.parametrize("flags", ["--ask", "--write ."])
def test_a_run_that_asks_or_confines_files_reaches_no_other_terminal(postern, terminal, flags):
    other = terminal.type("tty\n", PROMPT).strip()
    probe = f"ls /dev/pts; stty -F {other} || echo refused"
    assert "speed" in postern.run("", probe).stdout
    assert postern.run(flags, probe).stdout.split() == ["ptmx", "refused"]
    own = "'echo by $((6*7)) > $(tty); script -qc tty /dev/null'"
    shown = terminal.type(f"postern run --quiet {flags} -- sh -c {own}\n", PROMPT)
    assert shown.split() == ["by", "42", "/dev/pts/0"]


@pytest.mark.parametrize("wrapper", ["", "timeout 60"])
def test_ctrl_c_interrupts_it(terminal, wrapper):
    terminal.type(f"postern run -- {wrapper} sh -c 'echo ready; exec sleep 60'\n", "ready")
    terminal.type("\x03", PROMPT)
    assert terminal.status() == 130


def test_ctrl_c_arrives_once(postern, terminal):
    postern.write("count.py", """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
signal.sigwait([signal.SIGINT])
print("twice." if signal.sigtimedwait([signal.SIGINT], 0.3) else "once.")
""")
    terminal.type("postern run -- python3 count.py\n", "ready\r\n")
    assert terminal.type("\x03", ".") == "once"


def test_ctrl_z_stops_it_and_fg_continues_it(terminal):
    terminal.type("postern run -- sed s/^/got-/\n" + "first\n", "got-first")
    for word in ("second", "third"):
        assert "Stopped" in terminal.type("\x1a", PROMPT)
        terminal.type("fg\n", "sed")
        terminal.type(f"{word}\n", f"got-{word}")
    terminal.type("\x04", PROMPT)
    assert terminal.status() == 0


@pytest.mark.parametrize("caller", ["", "sh -c '\"$@\"; exit $?' sh"])
def test_it_can_suspend_itself_as_editors_do(terminal, caller):
    command = f"{caller} postern run -- sh -c 'kill -TSTP 0; exit 3'\n"
    assert "Stopped" in terminal.type(command, PROMPT)
    terminal.type("fg\n", PROMPT)
    assert terminal.status() == 3


def test_reading_in_the_background_stops_it(terminal):
    terminal.type("postern run -- sed s/^/got-/ &\n", "Stopped")
    terminal.type("", "got-/")
    terminal.type("fg\n", "got-/")
    terminal.type("line\n", "got-line")


def test_a_stopped_job_can_be_killed(terminal):
    terminal.type("postern run -- sh -c 'echo ready; exec sleep 60'\n", "ready")
    terminal.type("\x1a", PROMPT)
    terminal.type("kill %1\n", "Exit 143")


def test_a_pager_in_the_pipeline_still_reads_the_terminal(terminal):
    terminal.type("postern run -- yes | (head -1; read x < /dev/tty; echo got-$x)\n", "y\r\n")
    terminal.type("key\n", "got-key")


def test_a_shell_inside_has_job_control_and_the_terminal_comes_back(postern, terminal):
    postern.write("script", "PS1='inner> ' postern run -- bash --norc --noediting -i\n"
                            "echo left; read x; echo got-$x\n")
    terminal.type("sh script\n", "inner> ")
    terminal.type("sh -c 'echo ready; exec sleep 60'\n", "ready")
    assert "Stopped" in terminal.type("\x1a", "inner> ")
    terminal.type("disown; exit\n", "left")
    terminal.type("key\n", "got-key")


def test_it_cannot_type_into_the_terminal(postern, terminal):
    postern.write("type.py", """
import ctypes, errno, termios
libc = ctypes.CDLL(None, use_errno=True)
for request in termios.TIOCSTI, termios.TIOCSTI | 1 << 32, termios.TIOCLINUX:
    failed = libc.ioctl(0, ctypes.c_ulong(request), b"#")
    print(errno.errorcode[ctypes.get_errno()] if failed else "typed")
""")
    assert terminal.type("postern run -- python3 type.py\n", PROMPT).split() == ["EPERM"] * 3


def test_without_a_terminal_it_cannot_stop_its_supervisor(postern):
    run = postern.start("", """(until grep -q stopped /proc/$$/status; do sleep 0.01; done
                                sleep 0.1; echo later) & kill -STOP $$""")
    run.wait_for_output("later")
    assert not lab.proc_status(run.pid, "State").startswith("T")
    run.signal(signal.SIGCONT)
    assert run.wait().status == 0


def test_the_supervisor_wakes_when_the_command_is_killed_behind_its_back(postern, terminal):
    postern.write("script", "(until [ -e go ]; do sleep 0.01; done; kill -9 $$) & kill -STOP $$")
    terminal.type("postern run -- sh script\n", "Stopped")
    postern.write("go", "")
    terminal.type("", "Exit 137")


@pytest.mark.parametrize("stopping", ["kill -STOP $$", "read _"])
def test_a_stopped_job_has_no_network_even_if_part_of_it_runs_on(postern, world, terminal,
                                                                 stopping):
    origin = world.origin("example.test")
    postern.write("job", "(trap '' TTIN; touch armed; until [ -e go ]; do sleep 0.02; done\n"
                         " curl -sm 0.5 example.test; echo held=$?.; curl -s example.test) &\n"
                         f"until [ -e armed ]; do sleep 0.02; done; {stopping}; wait\n")
    terminal.type("postern run --name job --allow example.test -- sh job &\n", "Stopped")
    postern.write("go", "")
    terminal.type("", "held=28.")
    assert origin.connections == [] and "is stopped" in postern("ls").stderr
    terminal.type("fg\n\n", origin.greeting.strip())
