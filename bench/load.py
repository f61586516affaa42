"""Sends work through a proxy, and checks that it was done and logged."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from typing import Any

import lab

from .figures import require
from .subject import Subject
from .testbed import (BODY_SIZE, DENIED_HOST, HTTP2_HOST, PROXY_ADDRESS, TUNNEL_HOST, WEB_HOST,
                      Command, Testbed, on_load_core, succeeded)

HTTP2_STREAMS = 8


@dataclasses.dataclass(frozen=True)
class Work:
    """`kind` is "http2", "curl", or a work of tools/work.c. Ends at `count` units or on time."""

    kind: str
    host: str
    clients: int
    count: int = 1_000_000
    up: int = 0
    down: int = 0
    rate: int = 0  # bytes a second at which the origin sends `down`; 0 for no limit


@dataclasses.dataclass(frozen=True)
class Done:
    units: int
    seconds: float
    p50_ms: float
    p99_ms: float


def _start(bed: Testbed, subject: Subject, work: Work, seconds: float) -> Any:
    command: Command = [bed.tool("load"), "-c", work.clients, "-n", work.count, "-u", work.up,
                        "-d", work.down, "-s", work.rate, "-t", round(seconds * 1000)]
    if subject.port:
        command += ["-a", PROXY_ADDRESS, "-p", subject.port]
    if subject.needs_connect:
        command += ["-x"]
    if work.host != TUNNEL_HOST:
        command += ["-r", subject.ca or bed.world.ca.path]
    return lab.Process([*subject.clients, *on_load_core(), *command, work.kind, work.host])


def check_allowlist(bed: Testbed, subject: Subject, web: bool = False) -> None:
    """The same origin must be in reach under one name, and not under another."""
    kind, host = ("connection", WEB_HOST) if web else ("tunnel", TUNNEL_HOST)
    with prepared(bed, subject, Work(kind, host, clients=1, count=1), 10) as load:
        load.run()
    if subject.log:
        denied = _start(bed, subject, Work(kind, DENIED_HOST, clients=1, count=1), 10).wait()
        require(denied.status == 1, f"{subject.name} has no allowlist:\n{denied.transcript()}")


class Load:
    """Has warmed up, and waits to be run."""

    def __init__(self, bed: Testbed, subject: Subject, work: Work, seconds: float) -> None:
        # Most proxies log a tunnel at its end, and these works keep theirs open.
        self._log = subject.log if work.kind not in ("hold", "echo", "event") else None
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


class CurlLoad:
    """One curl that downloads a file from nginx, or uploads one. Its handshake is counted in."""

    def __init__(self, bed: Testbed, subject: Subject, work: Work) -> None:
        self._bed, self._subject, self._work = bed, subject, work
        self._file = bed.files / "large"
        self._file.touch()
        os.truncate(self._file, work.up or work.down)

    def run(self) -> Done:
        subject, work = self._subject, self._work
        command: Command = [
            "curl", "-fsS", "-m", 60, "-o", os.devnull, "--curves", "X25519",
            "--tls13-ciphers", "TLS_AES_128_GCM_SHA256",
            "--http2" if work.host == HTTP2_HOST else "--http1.1",
            "--cacert", subject.ca or self._bed.world.ca.path,
            "-w", "%{size_upload} %{size_download} %{time_total}"]
        if subject.port:
            proxy = f"{PROXY_ADDRESS}:{subject.port}"
            command += ["-x", proxy] if subject.needs_connect else ["--connect-to", f"::{proxy}"]
        command += (["-H", "Expect:", "-T", self._file, f"https://{work.host}/files/copy"]
                    if work.up else [f"https://{work.host}/files/large"])
        output = succeeded(lab.Process([*subject.clients, *on_load_core(), *command])).stdout
        sent, received, seconds = map(float, output.split())
        require((sent, received) == (work.up, work.down), f"curl moved other sizes: {output}")
        if subject.log:
            subject.log.expect(1)
        return Done(1, seconds, seconds * 1e3, seconds * 1e3)

    def close(self) -> None:
        (self._bed.files / "copy").unlink(missing_ok=True)


@contextlib.contextmanager
def prepared(bed: Testbed, subject: Subject, work: Work,
             seconds: float) -> Iterator[Load | Http2Load | CurlLoad]:
    load: Load | Http2Load | CurlLoad = (
        Http2Load(subject, work) if work.kind == "http2"
        else CurlLoad(bed, subject, work) if work.kind == "curl"
        else Load(bed, subject, work, seconds))
    yield load
    load.close()
