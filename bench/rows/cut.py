"""The time from `cut` to the last byte that an origin receives, while the daemon is kept busy."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import lab
from lab import control, faults

from ..figures import Goal, Sample, Table, require
from ..testbed import DOMAIN, Options, Testbed

HOST, PORT = f"cut.{DOMAIN}", 7000
SANDBOXES, NAMES, QUEUED = 200, 200_000, 300

SENDER = f"""
import socket, time
link = socket.create_connection(("{HOST}", {PORT}))
link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
while True:
    link.send(b"x")
    time.sleep(0.0002)
"""


class _Scene:
    """A daemon whose log and state folder are on disks of their own, and one sandbox that sends."""

    def __init__(self, postern: Any, world: Any, log_disk: Any, state_disk: Any) -> None:
        self.postern, self.log_disk, self.state_disk = postern, log_disk, state_disk
        self.last_byte = self.reload_seconds = 0.0
        self.origin = world.serve(HOST, PORT, self._receive)
        self.daemon = control.Daemon(
            postern, "--allow-file", postern.write("names", ""), "--workers", "1",
            "--log", log_disk.folder / "log", "--state", state_disk.folder / "state")
        self.sandbox = self.daemon.attach("job", "--allow", f"{HOST}:{PORT}")

    def _receive(self, peer: Any) -> None:
        while peer.recv():
            self.last_byte = time.monotonic()

    def begin_attaches(self, count: int) -> list[Any]:
        return [self.daemon.begin("POST", "/v1/sandboxes", {"name": f"other-{number}"})
                for number in range(count)]

    def detach_others(self) -> None:
        _finish([self.daemon.begin("DELETE", f"/v1/sandboxes/{name}")
                 for name in self.daemon.names() if name != "job"])


def _finish(calls: list[Any]) -> None:
    for call in calls:
        status, reply = control.finish(call)
        require(status < 400, f"a command failed: {reply}")


# Each sets up a state of the daemon, for the pass that is this far, from 0 to 1, through the row.
State = Callable[[_Scene, float], contextlib.AbstractContextManager[None]]


def _frozen(disk: str) -> State:
    @contextlib.contextmanager
    def state(scene: _Scene, _: float) -> Iterator[None]:
        with getattr(scene, disk).frozen():
            pending = scene.begin_attaches(1)
            time.sleep(0.1)
            yield
        _finish(pending)
        scene.detach_others()
    return state


@contextlib.contextmanager
def _idle(scene: _Scene, _: float) -> Iterator[None]:
    yield


@contextlib.contextmanager
def _attaching(scene: _Scene, progress: float) -> Iterator[None]:
    pending = scene.begin_attaches(QUEUED)
    time.sleep(progress / 2)
    yield
    _finish(pending)
    scene.detach_others()


@contextlib.contextmanager
def _reloading(scene: _Scene, progress: float) -> Iterator[None]:
    """The cut comes at another point of the reload in each pass."""
    def begin(version: str) -> Any:
        scene.postern.write("names", "".join(f"{version}-{n}.test\n" for n in range(NAMES)))
        return scene.daemon.begin("POST", "/v1/reload")

    if not scene.reload_seconds:
        _finish([*scene.begin_attaches(SANDBOXES - 1), begin("first")])
        timed = begin("timed")
        began = time.monotonic()
        _finish([timed])
        scene.reload_seconds = time.monotonic() - began
    pending = begin(f"v{round(progress * 100)}")
    time.sleep(progress * scene.reload_seconds)
    yield
    _finish([pending])


STATES: dict[str, State] = {
    "idle": _idle,
    "log's disk frozen": _frozen("log_disk"),
    "state folder frozen": _frozen("state_disk"),
    f"{QUEUED} attaches queued": _attaching,
    f"reloading {NAMES:,} names under {SANDBOXES} sandboxes": _reloading,
}


def _measure_once(scene: _Scene, state: State, progress: float) -> Sample:
    _finish([scene.daemon.begin("POST", "/v1/sandboxes/job/resume")])
    started = time.monotonic()
    sender = scene.postern.spawn(scene.sandbox.inside(lab.python(SENDER)))
    lab.wait_until(lambda: scene.last_byte > started, "the first byte")
    flow = scene.origin.connections[-1]
    with state(scene, progress):
        require(not flow.finished, "the flow ended before the cut")
        began = time.monotonic()
        scene.daemon.call("POST", "/v1/sandboxes/job/cut")
        lab.wait_until(lambda: flow.finished, "the flow to end")
    sender.wait()
    return Sample(max(scene.last_byte - began, 0) * 1e3)


def measure(options: Options) -> list[Table]:
    with (Testbed(options) as bed, lab.Postern("root") as postern,
          faults.Disk(postern) as log_disk, faults.Disk(postern) as state_disk):
        scene = _Scene(postern, bed.world, log_disk, state_disk)
        samples = {name: [_measure_once(scene, STATES[name], number / options.passes)
                          for number in range(options.passes)] for name in STATES}
    return [Table("From `cut` to the last byte", "ms", samples,
                  [Goal(name, 100) for name in STATES])]
