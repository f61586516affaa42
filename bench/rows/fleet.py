"""One daemon with a thousand sandboxes, each under a policy of its own."""

import collections
import concurrent.futures
import http.client
import json
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lab
from lab import control, services

from .. import meter
from ..figures import Goal, Sample, Table, require
from ..testbed import DOMAIN, Options, Testbed, succeeded

SANDBOXES, COMPARED, FETCHERS = 1000, 100, 16
GATEWAY, PROXY_PORT = "198.18.0.1", 3128
KERNEL_MEMORY = ("Slab", "Percpu", "VmallocUsed", "PageTables")


def _name(number: int) -> str:
    return f"job-{number % SANDBOXES}"


def _host(number: int) -> str:
    return f"{_name(number)}.{DOMAIN}"


def _attach_by_command(postern: Any, daemon: Any, number: int) -> str:
    command = [postern.binary, "attach", _name(number), "--control", daemon.control,
               "--allow", _host(number), "--label", f"number={number}"]
    done = subprocess.run(command, capture_output=True, text=True, env=postern.env)
    require(done.returncode == 0, f"cannot attach {_name(number)}: {done.stderr}")
    return done.stdout.strip()


def _attach_by_api(daemon: Any, number: int) -> str:
    _, reply = control.call(daemon.control, "POST", "/v1/sandboxes", {
        "name": _name(number), "policy": f"allow: [{_host(number)}]",
        "labels": {"number": str(number)}})
    require("netns" in reply, f"cannot attach {_name(number)}: {reply}")
    return str(reply["netns"])


def _attach(postern: Any, daemon: Any, number: int) -> tuple[Path, Sample]:
    """Even numbers by the command, and odd ones by the API."""
    began = time.monotonic()
    namespace = (_attach_by_api(daemon, number) if number % 2
                 else _attach_by_command(postern, daemon, number))
    return Path(namespace), Sample((time.monotonic() - began) * 1e3)


def _attach_table(way: str, times: Sequence[Sample]) -> Table:
    first, last = f"first {COMPARED}", f"last {COMPARED}"
    return Table(f"`attach` by {way}, of {SANDBOXES:,}", "ms",
                 {first: list(times[:COMPARED // 2]), last: list(times[-COMPARED // 2:])},
                 [Goal(first, 8), Goal(last, 8)])


def _get(address: str, port: int, target: str, host: str) -> tuple[int, str]:
    connection = http.client.HTTPConnection(address, port, timeout=30)
    try:
        connection.request("GET", target, headers={"Host": host})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def _fetch(number: int, namespace: Path) -> None:
    """Moves this thread into the sandbox, and asks for its own host and for the next one's."""
    with namespace.open() as file:
        lab.seal.libc("setns", file.fileno(), lab.seal.CLONE_NEWNET)
    own, other = _host(number), _host(number + 1)
    answer = _get(socket.gethostbyname(own), 80, f"/{number}", own)
    require(answer == (200, own), f"{_name(number)} got {answer} from its own host")
    status, _ = _get(GATEWAY, PROXY_PORT, f"http://{other}/{number}", other)
    require(status == 403, f"{_name(number)} got {status} from {other}")


def _fetch_all(namespaces: Sequence[Path]) -> None:
    with concurrent.futures.ThreadPoolExecutor(FETCHERS) as threads:
        list(threads.map(_fetch, range(len(namespaces)), namespaces))


def _check_records(records: list[dict[str, Any]]) -> None:
    by_sandbox = collections.defaultdict(list)
    for record in records:
        by_sandbox[record["sandbox"]].append(record)
    for number in range(SANDBOXES):
        own = by_sandbox[_name(number)]
        complaint = f"{_name(number)} has the wrong records: {own}"
        requests = [(record["host"], record["path"], record["decision"])
                    for record in own if record["event"] == "request"]
        require(requests == [(_host(number), f"/{number}", "allow"),
                             (_host(number + 1), f"/{number}", "deny")], complaint)
        require([record["seq"] - own[0]["seq"] for record in own] == list(range(len(own)))
                and (own[0]["event"], own[-1]["event"]) == ("start", "stop"), complaint)
        require(all(record["labels"] == {"number": str(number)} and record["id"] == own[0]["id"]
                    and (record.get("decision") != "allow" or record["host"] == _host(number))
                    for record in own), complaint)


def _await_idle(daemon: Any) -> None:
    lab.wait_until(lambda: not daemon.proxies(), "the idle proxies to exit", timeout=60)


def _holdings(daemon: Any) -> dict[str, object]:
    """All that a sandbox could leave behind. Policies are kept on purpose, for the log's sake."""
    pids = [daemon.pid, *daemon.descendants()]
    files = [str(path) for path in daemon.state.rglob("*") if "policies" not in path.parts]
    return {"processes": len(pids), "descriptors": meter.descriptors(pids), "files": sorted(files),
            "mounts": Path("/proc/self/mountinfo").read_text(), "links": socket.if_nameindex()}


def _detach(postern: Any, daemon: Any, number: int) -> None:
    done = subprocess.run([postern.binary, "detach", _name(number), "--control", daemon.control],
                          capture_output=True, text=True, env=postern.env)
    require(done.returncode == 0, f"cannot detach {_name(number)}: {done.stderr}")


def _check_nothing_is_left(postern: Any, daemon: Any, before: dict[str, object]) -> None:
    listed = succeeded(postern("ls", "--json", "--control", daemon.control)).stdout
    require(json.loads(listed) == [], f"the daemon still lists {listed[:500]}")
    try:
        lab.wait_until(lambda: _holdings(daemon) == before, timeout=10)
    except TimeoutError:
        left = {key: (before[key], now) for key, now in _holdings(daemon).items()
                if now != before[key]}
        require(not left, f"detaching left something behind: {str(left)[:2000]}")


def measure(options: Options) -> list[Table]:
    with Testbed(options) as bed, lab.Postern("root") as postern:
        origin = services.nginx(bed.world, f"*.{DOMAIN}", "location / { return 200 $host; }")
        daemon = postern.serve("--workers 1", listen=False)
        # The first sandbox makes what all will share, such as the CA.
        _fetch_all([_attach(postern, daemon, 0)[0]])
        _detach(postern, daemon, 0)
        pids = [daemon.pid, *daemon.descendants()]
        before, early_records = _holdings(daemon), len(daemon.records)
        own, kernel = meter.private_kib(pids), meter.kibibytes("/proc/meminfo", *KERNEL_MEMORY)
        descriptors = meter.descriptors(pids)

        namespaces, times = zip(*(_attach(postern, daemon, number) for number in range(SANDBOXES)))
        descriptors = meter.descriptors(pids) - descriptors
        _fetch_all(namespaces)
        proxies = daemon.proxies()
        require(len(proxies) == SANDBOXES, f"only {len(proxies)} sandboxes were active at once")
        active = meter.private_kib(pids + proxies) - own
        active_kernel = meter.kibibytes("/proc/meminfo", *KERNEL_MEMORY) - kernel
        active_descriptors = meter.descriptors(pids)
        _await_idle(daemon)
        active_descriptors += descriptors - meter.descriptors(pids)
        own = meter.private_kib(pids) - own
        kernel = meter.kibibytes("/proc/meminfo", *KERNEL_MEMORY) - kernel
        files = sum(path.stat().st_blocks for path in daemon.state.rglob("*")) / 2

        for number in range(SANDBOXES):
            _detach(postern, daemon, number)
        _check_nothing_is_left(postern, daemon, before)
        _check_records(daemon.records[early_records:])
        record = daemon.log.stat().st_size / len(daemon.records)
        require(sorted(origin.served()) == sorted(f"200 HTTP/1.1 GET /{number}"
                                                  for number in (0, *range(SANDBOXES))),
                "the origin did not see exactly one request from each sandbox")
    return [_attach_table("the command", times[0::2]), _attach_table("the API", times[1::2]),
            Table("Memory per idle sandbox", "KiB",
                  {"Postern": [Sample(own / SANDBOXES)], "kernel": [Sample(kernel / SANDBOXES)],
                   "files in `--state`": [Sample(files / SANDBOXES)]},
                  [Goal("Postern", 64)]),
            Table(f"Memory per active sandbox, {SANDBOXES:,} at once", "KiB",
                  {"Postern": [Sample(active / SANDBOXES)],
                   "kernel": [Sample(active_kernel / SANDBOXES)]}, [Goal("Postern", 3072)]),
            Table("Held by the supervisor and a monitor per sandbox", "descriptors",
                  {"idle": [Sample(descriptors / SANDBOXES)],
                   "active": [Sample(active_descriptors / SANDBOXES)]}),
            Table("A record in the log", "bytes", {"mean, with one label": [Sample(record)]})]
