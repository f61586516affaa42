"""A running proxy, as the benchmark sees any of them."""

import contextlib
import dataclasses
import re
from pathlib import Path
from typing import Any

import lab

from .figures import require
from .testbed import Command

GATEWAY, EXPLICIT, BASELINE, FLOOR = "gateway", "explicit", "baseline", "floor"
POSTERNS = (GATEWAY, EXPLICIT)


@dataclasses.dataclass(frozen=True)
class Setup:
    inspects: bool = False
    web: bool = False  # the origin is nginx, as it always is for a proxy that inspects
    one_request: bool = False  # per client connection, so no origin connection may be kept
    unprivileged: bool = False
    scrub: bool | None = None  # if not None, Postern has a secret with this `scrub`
    connections: int = 1024  # some proxies set memory aside for their limit


class AccessLog:
    """Each unit of work must add exactly one match of each of the `patterns`."""

    def __init__(self, path: Path, *patterns: str) -> None:
        self.path = path
        self._found = dict.fromkeys(patterns, 0)
        self._position = self._expected = 0

    def expect(self, units: int) -> None:
        """Waits until that many more units are in the log."""
        self._expected += units
        with contextlib.suppress(TimeoutError):
            lab.wait_until(self._has_caught_up, timeout=10)
        require(all(count == self._expected for count in self._found.values()),
                f"after {self._expected} units of work, {self.path.name} has {self._found}")

    def _has_caught_up(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(self._position)
            lines = file.read()
        lines = lines[:lines.rfind(b"\n") + 1]
        self._position += len(lines)
        for pattern in self._found:
            self._found[pattern] += len(re.findall(pattern.encode(), lines))
        return all(count >= self._expected for count in self._found.values())


@dataclasses.dataclass
class Subject:
    name: str
    process: Any
    clients: Command  # a prefix that runs a command where this proxy's clients are
    log: AccessLog | None
    port: int = 0  # none if clients simply dial the origin
    needs_connect: bool = False
    ca: Path | None = None  # if it inspects
    workload: int = 0  # a descendant that is no part of the proxy

    def pids(self) -> list[int]:
        """A daemon starts a proxy at the first packet, so ask after some traffic."""
        return [pid for pid in (self.process.pid, *self.process.descendants())
                if pid != self.workload]
