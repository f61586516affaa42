"""What a daemon's sandbox pays when its first packet starts its proxy."""

import concurrent.futures
import http.client
import ssl
import time
from pathlib import Path
from typing import Any

import lab
from lab import control

from .. import meter, proxies
from ..figures import Goal, Sample, Table, require
from ..testbed import BODY_SIZE, WEB_HOST, Options, Testbed

SANDBOXES = 30
_RULES = {"tunnel": WEB_HOST, "inspected": f"GET https://{WEB_HOST}/files/**"}


def _fetch_ms(context: ssl.SSLContext) -> float:
    began = time.monotonic()
    connection = http.client.HTTPSConnection(WEB_HOST, timeout=30, context=context)
    connection.request("GET", "/files/small")
    require(len(connection.getresponse().read()) == BODY_SIZE, "the body is not the origin's")
    connection.close()
    return (time.monotonic() - began) * 1e3


def _first_delay(namespace: Path, context: ssl.SSLContext) -> Sample:
    """Moves this thread into the sandbox."""
    with namespace.open() as file:
        lab.seal.libc("setns", file.fileno(), lab.seal.CLONE_NEWNET)
    first = _fetch_ms(context)
    return Sample(first - _fetch_ms(context))


def _attach(daemon: Any, name: str, rule: str) -> Path:
    _, reply = control.call(daemon.control, "POST", "/v1/sandboxes",
                            {"name": name, "policy": f"allow: ['{rule}']"})
    require("netns" in reply, f"cannot attach {name}: {reply}")
    return Path(reply["netns"])


def measure(options: Options) -> list[Table]:
    delays, memory = {}, {}
    with Testbed(options) as bed, lab.Postern("root") as postern, \
            concurrent.futures.ThreadPoolExecutor(1) as thread:
        require(bed.web_origins, "there is no origin")
        daemon = postern.serve(["--workers", "1", "--ca", proxies.authority()], listen=False)
        for kind, rule in _RULES.items():
            context = ssl.create_default_context(
                cafile=bed.world.ca.path if kind == "tunnel" else proxies.authority() / "ca.pem")
            namespaces = [_attach(daemon, f"{kind}-{number}", rule) for number in range(SANDBOXES)]
            before = meter.private_kib([daemon.pid, *daemon.descendants()])
            delays[kind] = list(thread.map(_first_delay, namespaces, [context] * SANDBOXES))
            grown = meter.private_kib([daemon.pid, *daemon.descendants()]) - before
            memory[kind] = [Sample(grown / SANDBOXES)]
    return [Table("A sandbox's first connection, later than its second by", "ms", delays,
                  [Goal(kind, 15) for kind in _RULES]),
            Table("Memory that a sandbox's proxy adds", "KiB", memory,
                  [Goal(kind, 3072) for kind in _RULES])]
