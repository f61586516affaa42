"""Mixed traffic for the fault tests and the soak, and what must hold of it whatever goes wrong."""

import collections
import contextlib
import json
from pathlib import Path

from .postern import python
from .server import echo
from .waiting import PATIENCE, wait_until
from .world import SYSTEM_BUNDLE

POLICY = """
allow:
  - "*.load.test"
  - tcp.load.test:7000
  - WEBSOCKET one.load.test/socket/**
deny:
  - denied.load.test
  - one.load.test/denied/**
  - two.load.test/denied/**
"""
_SOURCE = Path(__file__).with_name("load_client.py").read_text()


def _echo_body(request):
    request.reply(request.read())


def echo_frames(request):
    """A WebSocket, as far as a proxy can tell."""
    request.inform(101, {"Connection": "Upgrade", "Upgrade": "websocket"})
    echo(request.peer)


class _EveryPath:
    @staticmethod
    def get(path, default):
        return echo_frames if path.startswith("/socket") else _echo_body


def read_log(path):
    """Yields the records, and passes over a line that a full disk or a kill has torn."""
    with open(path) as lines:
        for line in lines:
            with contextlib.suppress(ValueError):
                yield json.loads(line)


class Origins:
    """The servers that POLICY names."""

    def __init__(self, world):
        self.tunnels = {"tcp.load.test": world.serve("tcp.load.test", 7000),
                        "tls.load.test": world.serve("tls.load.test", 443, tls=True)}
        self.web = [world.origin("one.load.test"), world.origin("two.load.test", http2=True)]
        self.denied = world.origin("denied.load.test")
        for origin in self.web:
            origin.routes = _EveryPath

    @property
    def paths(self):
        return {request.path for origin in self.web for request in list(origin.requests)}

    @property
    def received_count(self):
        return sum(peer.received_count for server in (*self.tunnels.values(), *self.web)
                   for peer in server.connections)

    def wait_for_requests(self, count=10):
        goal = len(self.paths) + count
        wait_until(lambda: len(self.paths) >= goal, "traffic")

    def check(self, *logs):
        """Nothing that is denied has arrived, and all that has arrived is in those logs."""
        paths = self.paths
        heard = {host: sum(peer.received_count > 0 for peer in server.connections)
                 for host, server in self.tunnels.items()}
        allowed = [record for log in logs if log.exists() for record in read_log(log)
                   if record.get("decision") == "allow"]
        assert not self.denied.connections
        assert not [path for path in paths if path.startswith("/denied")]
        assert not paths - {record.get("path") for record in allowed}
        logged = collections.Counter(
            record["host"] for record in allowed if record["event"] == "connect")
        assert all(logged[host] >= count for host, count in heard.items()), (logged, heard)


def client(timeout=PATIENCE, roots=""):
    """The command to run in a sandbox, and to give to Load."""
    return python(_SOURCE, timeout, roots)


class Load:
    """Drives a client. Its reports count outcomes over the kinds of traffic that POLICY allows."""

    def __init__(self, process):
        self.process = process
        process.wait_for(lambda: "ready\n" in process.stdout, "the client")

    @classmethod
    def inside(cls, sandbox, timeout=PATIENCE):
        """In a sandbox that is attached to a daemon."""
        roots = SYSTEM_BUNDLE.read_text() + Path(sandbox.facts["ca"]).read_text()
        postern = sandbox.postern
        return cls(postern.spawn(sandbox.inside(client(timeout, postern.write("roots", roots)))))

    def _report(self, line):
        lines = self.process.stdout.count("\n")
        self.process.send(f"{line}\n")
        self.process.wait_for(lambda: self.process.stdout.count("\n") > lines, "a report", 90)
        report, total = json.loads(self.process.stdout.splitlines()[-1]), collections.Counter()
        for kind, outcomes in report.items():
            assert set(outcomes) <= ({"failed"} if "denied" in kind else {"ok", "failed"}), report
            total.update({} if "denied" in kind else outcomes)
        return total

    def rounds(self, count=1):
        return self._report(count)

    def start(self):
        self.process.send("start\n")

    def stop(self):
        return self._report("stop")

    def works(self):
        return set(self.rounds()) == {"ok"}

    def is_shut(self):
        return set(self.rounds()) == {"failed"}
