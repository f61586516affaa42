"""A daemon, the sandboxes attached to it, and its control API, as tests drive them."""

import http.client
import json
import socket
import subprocess

from . import seal
from .postern import python
from .process import command_words

ECHO_PORT = 7000

_HOLDER = f"""
import socket, sys
try:
    link = socket.create_connection((sys.argv[1], {ECHO_PORT}), timeout=10)
except OSError:
    link = None
for line in sys.stdin:
    try:
        link.sendall(b"x")
        print("open" if link.recv(1) else "closed", flush=True)
    except (OSError, AttributeError):
        print("closed", flush=True)
"""


def holder(host):
    """The command that keeps one connection to an echo server, for `is_open` to ask about."""
    return python(_HOLDER, host)


def is_open(process):
    asked = process.stdout.count("\n")
    process.send("\n")
    process.wait_for(lambda: process.stdout.count("\n") > asked, "the flow's state")
    return process.stdout.split()[-1] == "open"


_CONNECTOR = """
import os, socket, sys
with socket.socket(fileno=0) as link:
    link.connect(sys.argv[1])
os.close(1)
os.execvp("sleep", ["sleep", "60"])
"""


def connect(control):
    """A connection to the control socket.

    The daemon refuses a peer that it cannot examine. In a lab without root that is this process,
    which has capabilities, so one without any connects the socket and stays to be examined.
    """
    link = socket.socket(socket.AF_UNIX)
    if seal.has_root():
        link.connect(str(control))
    else:
        words = seal.as_user() + python(_CONNECTOR, control)
        with subprocess.Popen(words, stdin=link, stdout=subprocess.PIPE).stdout as connected:
            connected.read()
    link.settimeout(30)
    return link


def begin(control, method, path, body=None):
    """Sends a call, and returns the connection for `finish`."""
    connection = http.client.HTTPConnection("postern")
    connection.sock = connect(control)
    connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body)
    return connection


def finish(connection):
    """Returns the status, and the reply: parsed if it is JSON."""
    with connection.sock:
        reply = connection.getresponse()
        text = reply.read().decode()
    return reply.status, json.loads(text) if "json" in reply.headers["Content-Type"] else text


def call(control, method, path, body=None):
    return finish(begin(control, method, path, body))


class Daemon:
    """`postern serve`, with no explicit proxy unless `listen`. `process` has its log."""

    def __init__(self, postern, *flags, listen=False, **options):
        self.postern, self._listen = postern, listen
        self.process = postern.serve(flags, listen=listen, **options)
        self.control, self.state = self.process.control, self.process.state
        self.call("GET", "/healthz")  # answered once it is ready

    def restart(self, *flags, **options):
        """Starts another on the same state, socket and log. The last one has ended."""
        places = ["--control", self.control, "--state", self.state, "--log", self.process.log]
        self.__init__(self.postern, *flags, *places, listen=self._listen, **options)

    def __call__(self, command, *words, status=0, **options):
        """Runs one of its client commands, and checks the exit status."""
        done = self.postern(command, *words, "--control", self.control, **options)
        assert done.status == status, done.transcript()
        return done

    def call(self, method, path, body=None):
        return call(self.control, method, path, body)

    def begin(self, method, path, body=None):
        return begin(self.control, method, path, body)

    def attach(self, name, *flags, **options):
        return Sandbox(self, json.loads(self("attach", name, "--json", *flags, **options).stdout))

    def show(self, name):
        status, description = self.call("GET", f"/v1/sandboxes/{name}")
        assert status == 200, description
        return description

    def names(self):
        return [sandbox["name"] for sandbox in self.call("GET", "/v1/sandboxes")[1]["sandboxes"]]


class Sandbox:
    """`facts` is what `attach --json` printed. Commands get its network and nothing else."""

    def __init__(self, daemon, facts):
        self.postern, self.facts = daemon.postern, facts
        self._enter = ["nsenter", f"--net={facts['netns']}"]
        if not self.postern.is_root:
            owner = facts.get("userns") or facts["netns"].replace("/ns/net", "/ns/user")
            self._enter += [f"--user={owner}", "--preserve-credentials"]

    def inside(self, command):
        return self._enter + command_words(command)

    def run(self, command, **options):
        return self.postern.direct(self.inside(command), **options)

    def reaches(self, host):
        return self.run(["curl", "-fsS", "-m", "3", f"http://{host}/"]).status == 0

    def hold(self, host):
        """Opens a flow to an echo server, and returns the process for `is_open`."""
        process = self.postern.spawn(self.inside(holder(host)))
        assert is_open(process)
        return process
