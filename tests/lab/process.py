"""A child process whose output is collected as it comes, and the log that it may write."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import threading
from pathlib import Path

from . import seal
from .waiting import PATIENCE, wait_until


def command_words(command):
    """A string is a shell command; a list is run as it is."""
    return ["sh", "-c", command] if isinstance(command, str) else [str(word) for word in command]


class _Collector:
    def __init__(self, for_user):
        self.data = bytearray()
        reader, self.writer = os.pipe()
        if for_user:
            seal.give_to_user(self.writer)  # or it could not open /dev/stderr
        self.thread = threading.Thread(target=self._collect, args=(reader,), daemon=True)
        self.thread.start()

    def _collect(self, reader):
        while piece := os.read(reader, 65536):
            self.data += piece
        os.close(reader)


class Process:
    """Runs in a session of its own. `options` go to Popen; `log` is a file of JSON Lines."""

    def __init__(self, command, unprivileged=False, log=None, **options):
        self.words = command_words(command)
        self.log = log and Path(log)
        self._out, self._err = _Collector(unprivileged), _Collector(unprivileged)
        options = dict(stdin=subprocess.PIPE, stdout=self._out.writer, stderr=self._err.writer,
                       start_new_session=True, bufsize=0) | options
        try:
            self.popen = subprocess.Popen(
                (seal.as_user() if unprivileged else []) + self.words, **options)
        finally:
            os.close(self._out.writer)
            os.close(self._err.writer)
        self.pid = self.popen.pid

    def __repr__(self):
        return f"<{shlex.join(self.words)[:200]}: status {self.status}>"

    def transcript(self):
        log = self._log_text() if self.log else ""
        parts = {"stdout": self.stdout, "stderr": self.stderr, "log": log}
        return f"$ {shlex.join(self.words)[:2000]}\nstatus: {self.status}\n" + "".join(
            f"[{title}]\n{text[-6000:]}\n" for title, text in parts.items() if text)

    @property
    def status(self):
        """None while it runs, and negative if a signal ended it."""
        return self.popen.poll()

    @property
    def output(self):
        """Standard output so far, as bytes."""
        return bytes(self._out.data)

    @property
    def stdout(self):
        return self._out.data.decode(errors="replace")

    @property
    def stderr(self):
        return self._err.data.decode(errors="replace")

    def _log_text(self):
        return self.log.read_text() if self.log.is_file() else ""

    @property
    def records(self):
        """The log's complete lines so far."""
        return [json.loads(line) for line in self._log_text().split("\n")[:-1]]

    def find(self, event=None, **fields):
        """The records of that event that have those values. None stands for an absent field."""
        wanted = fields | ({"event": event} if event else {})
        return [record for record in self.records
                if all(record.get(key) == value for key, value in wanted.items())]

    def one(self, event=None, **fields):
        found = self.find(event, **fields)
        assert len(found) == 1, f"{len(found)} records match {event} {fields}"
        return found[0]

    def wait_for_record(self, event=None, **fields):
        return self.wait_for(lambda: self.find(event, **fields), f"a record {event} {fields}")[0]

    def wait_for_output(self, text):
        self.wait_for(lambda: text in self.stdout or text in self.stderr, f"output {text!r}")

    def wait_for(self, condition, what, timeout=PATIENCE):
        """Like wait_until, but gives up at once if the process has exited."""
        exited = object()
        value = wait_until(
            lambda: condition() or (self.status is not None and exited), what, timeout)
        if value is exited:
            self.wait()
            value = condition()
        assert value, f"exited before {what}:\n{self.transcript()}"
        return value

    def send(self, data="\n"):
        """Writes to its standard input."""
        self.popen.stdin.write(data.encode() if isinstance(data, str) else data)

    def wait(self, timeout=2 * PATIENCE):
        """Closes its standard input, and waits for it to exit."""
        if self.popen.stdin:
            self.popen.stdin.close()
        self.popen.wait(timeout)
        for collector in (self._out, self._err):
            collector.thread.join(2)  # a child that outlives it may hold the pipe
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    def stop(self):
        """Asks it to end, and then ends its whole process group."""
        if self.status is None:
            self.signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(5)
        if self.status is None or self._err.thread.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        return self.wait()

    def descendants(self):
        return _descendants(self.pid)

    def monitors(self):
        return [pid for pid in _children(self.pid) if _is_confined(pid, "postern-monitor")]

    def proxies(self):
        """A daemon starts one at a sandbox's first packet. A run always has one."""
        return [pid for pid in _children(self.pid) if _is_confined(pid, "postern-proxy")]


def _children(pid):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if int(parent) == pid and state != "Z":
                found.append(int(path.parent.name))
    return sorted(found)


def _descendants(pid):
    return [found for child in _children(pid) for found in (child, *_descendants(child))]


def _is_confined(pid, name):
    with contextlib.suppress(OSError):
        return proc_status(pid, "Seccomp") == "2" and proc_status(pid, "Name") == name
    return False


def proc_status(pid, field):
    """One field of /proc/PID/status, such as VmHWM."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return dict(line.split(":", 1) for line in lines)[field].strip()
