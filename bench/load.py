"""Sends work through a proxy, and checks that it was done and logged."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import lab

from .figures import require
from .subject import Subject
from .testbed import (BODY_SIZE, DENIED_HOST, PROXY_ADDRESS, TUNNEL_HOST, WEB_HOST, Command,
                      Testbed, on_load_core, succeeded)

HTTP2_STREAMS = 8


@dataclasses.dataclass(frozen=True)
class Work:
    """`kind` is "http2", or a work of tools/work.c. It ends at `count` units or on time."""

    kind: str
    host: str
    clients: int
    count: int = 1_000_000
    up: int = 0
    down: int = 0


@dataclasses.dataclass(frozen=True)
class Done:
    units: int
    seconds: float
    p50_ms: float
    p99_ms: float


def _start(bed: Testbed, subject: Subject, work: Work, seconds: float) -> Any:
    command: Command = [bed.tool("load"), "-c", work.clients, "-n", work.count, "-u", work.up,
                        "-d", work.down, "-t", round(seconds * 1000)]
    if subject.port:
        command += ["-a", PROXY_ADDRESS, "-p", subject.port]
    if subject.needs_connect:
        command += ["-x"]
    if subject.ca:
        command += ["-r", subject.ca]
    return lab.Process([*subject.clients, *on_load_core(), *command, work.kind, work.host])


def check_allowlist(bed: Testbed, subject: Subject) -> None:
    """The same origin must be in reach under one name, and not under another."""
    kind, host = ("connection", WEB_HOST) if subject.ca else ("tunnel", TUNNEL_HOST)
    with prepared(bed, subject, Work(kind, host, clients=1, count=1), 10) as load:
        load.run()
    if subject.log:
        denied = _start(bed, subject, Work(kind, DENIED_HOST, clients=1, count=1), 10).wait()
        require(denied.status == 1, f"{subject.name} has no allowlist:\n{denied.transcript()}")


class Load:
    """Has warmed up, and waits to be run."""

    def __init__(self, bed: Testbed, subject: Subject, work: Work, seconds: float) -> None:
        self._log = subject.log if work.kind != "hold" else None  # most log a tunnel at its end
        self._process = _start(bed, subject, work, seconds)
        self._process.wait_for_output("ready")
        self._expect(work.clients)

    def _expect(self, units: int) -> None:
        if self._log:
            self._log.expect(units)

    def run(self) -> Done:
        self._process.send()
        self._process.wait_for_output("}")
        figures = json.loads(self._process.stdout.splitlines()[-1])
        self._expect(figures["done"])
        return Done(figures["done"], figures["elapsed_us"] / 1e6, figures["p50_us"] / 1e3,
                    figures["p99_us"] / 1e3)

    def close(self) -> None:
        succeeded(self._process)


class Http2Load:
    """h2load, which cannot pause after its handshakes: those are few, and are counted in."""

    def __init__(self, subject: Subject, work: Work) -> None:
        self._subject, self._work = subject, work
        self._requests = lab.directory("h2load") / "requests"

    def run(self) -> Done:
        subject, work = self._subject, self._work
        proxy = [f"--connect-to={PROXY_ADDRESS}:{subject.port}"] if subject.port else []
        output = succeeded(lab.Process([
            *subject.clients, *on_load_core(), "h2load", "-n", work.count, "-c", work.clients,
            "-m", HTTP2_STREAMS, "-T", 30, "--npn-list=h2", "--groups=X25519",
            "--tls13-ciphers=TLS_AES_128_GCM_SHA256", f"--log-file={self._requests}", *proxy,
            f"https://{work.host}/files/small"])).stdout
        rows = [[int(field) for field in line.split()]
                for line in self._requests.read_text().splitlines()]
        require(len(rows) == work.count and all(status == 200 for _, status, _ in rows)
                and f"({work.count * BODY_SIZE}) data" in output, output)
        if subject.log:
            subject.log.expect(work.count)
        latencies = sorted(took for _, _, took in rows)
        elapsed = max(began + took for began, _, took in rows) - min(row[0] for row in rows)
        return Done(work.count, elapsed / 1e6, latencies[work.count // 2] / 1e3,
                    latencies[work.count * 99 // 100] / 1e3)

    def close(self) -> None:
        self._requests.unlink(missing_ok=True)


@contextlib.contextmanager
def prepared(bed: Testbed, subject: Subject, work: Work,
             seconds: float) -> Iterator[Load | Http2Load]:
    load: Load | Http2Load = (Http2Load(subject, work) if work.kind == "http2"
                              else Load(bed, subject, work, seconds))
    yield load
    load.close()
