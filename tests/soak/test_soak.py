"""Mixed traffic for a long time, while policies are reloaded and sandboxes come and go."""

import collections
import itertools
import os
import time
from pathlib import Path

import pytest

import lab
from lab import faults, load
from lab.control import Daemon

SECONDS = float(os.environ.get("POSTERN_SOAK_SECONDS", 600))
PERIODS = 10
WARM_PERIODS = 3  # in which heaps and caches reach their size
GROWTH_MAX_KIB = 1024
SETTLE_SECONDS = 1.5  # a quiet proxy gives its free memory back after a second

pytestmark = [pytest.mark.only_as("user"), pytest.mark.timeout(2 * SECONDS + 300)]

Usage = collections.namedtuple("Usage", "memory descriptors")


def usage(pid):
    """Pipes are left out: a proxy keeps as many as its busiest moment needed, up to a limit."""
    held = [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]
    return Usage(int(lab.proc_status(pid, "RssAnon").split()[0]),
                 sum(not name.startswith("pipe:") for name in held))


def visit(daemon, number):
    """One short-lived sandbox, with traffic of its own. Returns the outcomes."""
    name = f"visitor-{number % 3}"
    traffic = load.Load.inside(daemon.attach(name, "--label", f"number={number}"))
    outcomes = traffic.rounds(2)
    daemon("grant", name, f"n{number}.test", "--for", "1s")
    daemon("cut", name)
    daemon("resume", name)
    daemon("assign", name, "--allow", f"n{number}.test")
    outcomes += traffic.rounds(1)
    traffic.process.wait()
    daemon("detach", name)
    return outcomes


def forget_content(origins):
    """Only the counts are needed, and the rest would fill the memory."""
    for server in (*origins.tunnels.values(), *origins.web):
        for peer in server.connections:
            peer.received.clear()
    for request in itertools.chain(*(origin.requests for origin in origins.web)):
        request.body = None


def counted_by_origins(origins):
    tcp, tls = (server.connections for server in origins.tunnels.values())
    size = sum(peer.received_count for peer in tcp)
    return collections.Counter({
        "tunnels": len(tcp) + len(tls), "bytes_out": size, "bytes_in": size,
        "requests": sum(len(origin.requests) for origin in origins.web)})


def counted_by_log(log):
    counts, sequences = collections.Counter(), collections.defaultdict(list)
    for record in load.read_log(log):
        event, host = record["event"], record.get("host", "")
        sequences[record["id"]].append(record["seq"])
        assert event != "lost" or record["reason"] == "limit"
        if record.get("decision") == "allow":
            counts["requests"] += event == "request"
            counts["tunnels"] += event == "connect" and host.startswith(("tcp.", "tls."))
        if event == "close" and host.startswith("tcp."):
            counts.update({key: record[key] for key in ("bytes_out", "bytes_in")})
    assert all(seen == list(range(1, len(seen) + 1)) for seen in sequences.values())
    return counts


def test_soak(postern, world):
    origins, policy = load.Origins(world), postern.write("policy", load.POLICY)
    # A sanitizer's quarantine would grow for minutes.
    daemon = Daemon(postern, "--policy", policy, "--workers", "2",
                    env=faults.asan_options("quarantine_size_mb=1"))
    residents = [load.Load.inside(daemon.attach(name)) for name in ("first", "second")]
    lasting = [daemon.process.pid, *daemon.process.monitors()]
    outcomes, usages, visits, began = collections.Counter(), [], 0, time.monotonic()
    proxies = []
    for period in range(1, PERIODS + 1):
        for traffic in residents:
            traffic.start()
        while time.monotonic() < began + SECONDS * period / PERIODS:
            visits += 1
            postern.write("policy", f"{load.POLICY}  - n{visits}.load.test\n")
            daemon("reload")
            outcomes += visit(daemon, visits)
            if visits % 10 == 0:
                forget_content(origins)
        for traffic in residents:
            outcomes += traffic.stop()
        lab.wait_until(lambda: not daemon.show("first")["flows_open"]
                       and not daemon.show("second")["flows_open"], "the flows to end")
        # The visitors' proxies have exited. The residents' must be the same two throughout.
        proxies = proxies or daemon.process.proxies()
        assert len(proxies) == len(residents) and daemon.process.proxies() == proxies
        time.sleep(SETTLE_SECONDS)
        usages.append([usage(pid) for pid in lasting + proxies])
        print(f"\n{time.monotonic() - began:4.0f} s: {outcomes['ok']} exchanges, {visits} visits;",
              *(f"{one.memory} KiB and {one.descriptors} descriptors;" for one in usages[-1]),
              end="", flush=True)

    assert daemon.process.stop().status == 0 and "process ended" not in daemon.process.stderr
    assert set(outcomes) == {"ok"}
    origins.check(daemon.process.log)
    counted = counted_by_log(daemon.process.log)
    print(f"\nThe log counts {dict(counted)}.")
    assert counted == counted_by_origins(origins)
    for history in zip(*usages):
        warm, last = history[:WARM_PERIODS + 1], history[-1]
        assert last.descriptors <= max(one.descriptors for one in warm)
        assert last.memory <= max(one.memory for one in warm) + GROWTH_MAX_KIB
