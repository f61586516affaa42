"""Runs the binary that $POSTERN names, on the lab's host, as root or as the unprivileged user."""

import contextlib
import functools
import itertools
import os
import re
import shlex
import shutil
import socket
from pathlib import Path

from . import seal
from .process import Process, command_words
from .waiting import PATIENCE
from .world import World

REPOSITORY = Path(__file__).resolve().parents[2]
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: |Sanitizer has encountered")
PASSED_ON = ("PATH", "LANG", "ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS", "GCOV_PREFIX")

_ports = itertools.cycle(range(20000, 30000))


def built():
    return Path(os.environ.get("POSTERN", REPOSITORY / "build/postern")).absolute()


@functools.cache
def binary():
    """A copy on the lab's PATH, because the checkout may be closed to the unprivileged user."""
    for helper in built().parent.glob("postern-*"):
        shutil.copy(helper, seal.scratch() / "bin")
    return Path(shutil.copy(built(), seal.scratch() / "bin/postern"))


def free_port():
    """A port of the host's that no other test has used lately."""
    return next(_ports)


def python(source, *arguments):
    """The command that runs that source."""
    return ["python3", "-I", "-c", source, *arguments]


def _flags(flags):
    return shlex.split(flags) if isinstance(flags, str) else list(flags)


class Postern(contextlib.ExitStack):
    """Closing it ends what it started, and fails if any of that printed a sanitizer's report.

    `flags` is a list, or a string to split as a shell would. `home` is the working folder.
    """

    def __init__(self, user="user"):
        super().__init__()
        self.enter_context(World())  # the first one brings up the host's links and resolver
        self.user, self.is_root = user, user == "root"
        self.uid = 0 if self.is_root else seal.UID
        self.binary = binary()
        self.home = self.own(seal.directory("home"))
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.env.update(HOME=str(self.home), USER="root" if self.is_root else seal.USER)
        self.processes = []
        self._private = self.own(seal.directory("private"))
        self._serial = itertools.count()
        self.callback(shutil.rmtree, self.home, ignore_errors=True)
        self.callback(self._check_for_sanitizer_reports)

    def own(self, path):
        if not self.is_root:
            seal.give_to_user(path)
        return path

    def write(self, name, content, mode=0o644):
        """Makes a file of the user's, under `home`."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        self.own(self.home / Path(name).parts[0])
        return path

    def spawn(self, command, env=None, **options):
        """Starts any command as this user, outside any sandbox. `env` adds variables."""
        environment = self.env | {name: str(value) for name, value in (env or {}).items()}
        process = Process(command, not self.is_root, env=environment,
                          **{"cwd": self.home} | options)
        self.processes.append(process)
        self.callback(process.stop)
        return process

    def direct(self, command, input=None, timeout=60, **options):
        """Runs a command to its end, outside any sandbox."""
        return _finish(self.spawn(command, **options), input, timeout)

    def __call__(self, *arguments, **options):
        """Runs `postern ARGUMENTS...` to its end."""
        return self.direct([self.binary, *arguments], **options)

    def start(self, flags, command, **options):
        """Starts `postern run`. Unless `flags` name a log, it gets one, outside `home`."""
        flags = _flags(flags)
        log = self._path_flag(flags, "--log")
        return self.spawn(
            [self.binary, "run", *flags, "--", *command_words(command)], log=log, **options)

    def run(self, flags, command, input=None, timeout=60, **options):
        return _finish(self.start(flags, command, **options), input, timeout)

    def serve(self, flags="", listen=True, **options):
        """Starts `postern serve`, and waits for it. The Process has `control`, `state`, `port`
        and `proxy`, a URL. With `listen=False` the last two are left to `flags`."""
        flags, port = _flags(flags), free_port()
        log, control, state = (
            self._path_flag(flags, flag) for flag in ("--log", "--control", "--state"))
        if listen:
            flags += ["--listen", f"127.0.0.1:{port}"]
        daemon = self.spawn([self.binary, "serve", *flags], log=log, **options)
        daemon.control, daemon.state = control, state
        daemon.wait_for(lambda: _answers(control), "the control socket")
        if listen:
            daemon.port, daemon.proxy = port, f"http://127.0.0.1:{port}"
        return daemon

    def _path_flag(self, flags, flag):
        if flag not in flags:
            flags += [flag, self._private / f"{flag[2:]}-{next(self._serial)}"]
        return self.home / flags[flags.index(flag) + 1]

    def _check_for_sanitizer_reports(self):
        for process in self.processes:
            assert not SANITIZER_REPORT.search(process.stderr + process.stdout), process.stderr


def _finish(process, data, timeout):
    if data:
        with contextlib.suppress(BrokenPipeError):
            process.send(data)
    return process.wait(timeout)


def _answers(path):
    """The daemon reads its control socket only once all its listeners are there."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(PATIENCE)
        probe.connect(str(path))
        probe.sendall(b"GET /health HTTP/1.1\r\nHost: postern\r\n\r\n")
        return probe.recv(4096)
