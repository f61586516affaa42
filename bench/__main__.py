"""Measures Postern beside other proxies. With no ROW, measures them all."""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import lab

from . import chart, proxies, report, testbed
from .figures import Failure, Table
from .rows import (activation, calls, clients, cut, distance, files, fleet, latency, memory,
                   offline, scrub, startup, traffic)
from .testbed import Options

ROWS: dict[str, Callable[[Options], list[Table]]] = {
    "tunnel": traffic.TUNNEL,
    "one-download": traffic.ONE_DOWNLOAD,
    "paced-100": traffic.PACED_100,
    "paced-10": traffic.PACED_10,
    "download": traffic.DOWNLOAD,
    "upload": traffic.UPLOAD,
    "user-download": traffic.USER_DOWNLOAD,
    "latency": latency.measure,
    "calls": calls.measure,
    "inspected-download": traffic.INSPECTED_DOWNLOAD,
    "http2-download": traffic.HTTP2_DOWNLOAD,
    "inspected-upload": traffic.INSPECTED_UPLOAD,
    "request": traffic.REQUEST,
    "http2": traffic.HTTP2,
    "connection": traffic.CONNECTION,
    "visit": traffic.VISIT,
    "scrub": scrub.measure,
    "distance": distance.measure,
    "tunnel-memory": memory.per_tunnel,
    "idle-memory": memory.idle,
    "start": startup.measure,
    "files": files.measure,
    "clients": clients.measure,
    "fleet": fleet.measure,
    "cut": cut.measure,
    "activation": activation.measure,
    "verdict": offline.verdict,
    "body": offline.body,
    "logs": offline.logs,
}
CHARTED = ("tunnel", "download", "one-download", "inspected-download", "request", "connection")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    add("--subjects", type=lambda text: text.split(","), default=[], metavar="A,B",
        help=f"only these proxies, of {', '.join(proxies.ALL)}")
    add("--passes", type=int, default=7, choices=range(1, 100), metavar="N", help="default: 7")
    add("--seconds", type=float, default=0.4, help="the length of a pass of traffic (default: 0.4)")
    add("--unprivileged", action="store_true", help="run every proxy as an ordinary user")
    add("--perf", type=Path, metavar="DIR", help="profile one more pass, into DIR/SUBJECT.perf")
    add("--strace", action="store_true", help="count the system calls of one more pass")
    add("--baseline", type=Path, metavar="PROGRAM",
        help="another build of postern, to measure as the subject `baseline`")
    add("--programs", type=Path, default=lab.REPOSITORY / "build/bench", metavar="DIR",
        help="where `make bench-programs` built them")
    add("--write", type=Path, metavar="PAGE", help="put the figures and the chart into this page")
    arguments = parser.parse_args()
    for given, known in ((arguments.rows, ROWS), (arguments.subjects, proxies.ALL)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"there is no {unknown[0]}; choose from {', '.join(known)}")
    if arguments.write and (arguments.rows or arguments.subjects or arguments.unprivileged):
        parser.error("--write replaces all the figures, so it needs the whole benchmark")
    if not 0.001 <= arguments.seconds <= 20:
        parser.error("--seconds must be from 0.001 to 20")
    return arguments


def _measure(name: str, options: Options) -> list[Table]:
    began = time.monotonic()
    try:
        tables = [table for table in ROWS[name](options) if table.samples]
    except (Failure, AssertionError, TimeoutError) as failure:
        sys.exit(f"bench: {name} failed, and nothing was written: {failure}")
    for table in tables:
        print(report.figures(table), flush=True)
    print(f"{name} took {time.monotonic() - began:.0f} s\n", file=sys.stderr)
    return tables


def main() -> None:
    arguments = _parse()
    if os.geteuid() != 0:
        sys.exit("bench: it compares running as root and as a user, so it needs root; use sudo")
    options = Options(arguments.programs, arguments.subjects, arguments.passes, arguments.seconds,
                      arguments.unprivileged, arguments.perf, arguments.strace, arguments.baseline)
    if options.perf:
        options.perf.mkdir(parents=True, exist_ok=True)
    lab.enter()
    testbed.prepare_process()
    measured = {name: _measure(name, options) for name in arguments.rows or ROWS}
    tables = [table for row in measured.values() for table in row]
    print(report.goals(tables))
    if arguments.write:
        report.rewrite(arguments.write, {
            "proxies": report.beside_proxies(tables), "costs": report.other_costs(tables),
            "machine": report.machine(options)})
        arguments.write.with_suffix(".svg").write_text(
            chart.draw([measured[name][0] for name in CHARTED]))


if __name__ == "__main__":
    main()
