#!/usr/bin/python3
"""Time and memory of the log readers, on a made-up log of a fleet's builds. Sends no packet.

    bench/logs.py [RECORDS]
"""

import datetime
import gzip
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

POSTERN = os.environ.get("POSTERN", str(Path(__file__).resolve().parents[1] / "build/postern"))
HOSTS = [f"mirror.project{number}.example" for number in range(1000)]
START = datetime.datetime(2026, 1, 5)
PASSES = 3

Record = dict[str, object]


def flow(chance: random.Random) -> Iterator[Record]:
    """An inspected download. No two have the same path."""
    host = chance.choice(HOSTS)
    verdict = {"decision": "audit", "reason": "no-rule"}
    place = {"flow": 1, "host": host, "port": 443, "proto": "tls"}
    yield {"event": "dns", **verdict, "host": host}
    yield {"event": "connect", **verdict, **place, "addr": "192.175.48.10", "inspected": True}
    for _ in range(3):
        path = f"/files/{chance.getrandbits(128):032x}/p{chance.randrange(9999)}-1.2.3.tar.gz"
        yield {"event": "request", **verdict, **place, "method": "GET", "path": path}
    yield {"event": "close", **place, "bytes_out": 900, "bytes_in": chance.randrange(1 << 20),
           "duration_ms": 40, "why": "done"}


def log_lines() -> Iterator[str]:
    chance = random.Random(1)
    for run in itertools.count():
        time = (START + datetime.timedelta(minutes=run)).isoformat(timespec="milliseconds") + "Z"
        shared = {"v": 1, "time": time, "sandbox": f"job-{run % 100}", "id": f"{run:016x}",
                  "labels": {"team": "web"}}
        start: Record = {"event": "start", "mode": "audit", "inspect": True}
        for seq, record in enumerate(itertools.chain([start], *(flow(chance) for _ in range(20)))):
            yield json.dumps({**shared, "seq": seq, **record}, separators=(",", ":")) + "\n"


def measure(words: list[str]) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and the most memory held, in MiB."""
    done = subprocess.run(["time", "-f", "%e %U %S %M", POSTERN, *words], check=True, text=True,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    clock, user, system, kib = map(float, done.stderr.splitlines()[-1].split())
    return clock, user + system, kib / 1024


def report(name: str, records: int, words: list[str]) -> None:
    clock, cpu, memory = map(statistics.median, zip(*(measure(words) for _ in range(PASSES))))
    print(f"| `{name}` | {records:,} | {clock:.1f} | {cpu:.1f} | {memory:.0f} |", flush=True)


def main() -> None:
    most = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    print("| Command | Records | Seconds | CPU seconds | MiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        log, packed = f"{folder}/log", f"{folder}/log.gz"
        for records in (most // 4, most):
            with open(log, "w") as out:
                out.writelines(itertools.islice(log_lines(), records))
            report("learn", records, ["learn", log])
            report("report --html", records, ["report", log, "--html", f"{folder}/page"])
        report("replay", most, ["replay", log, "--allow", "GET */files/**"])
        with open(log, "rb") as plain, gzip.open(packed, "wb", compresslevel=1) as compressed:
            shutil.copyfileobj(plain, compressed)
        report("learn LOG.gz", most, ["learn", packed])


if __name__ == "__main__":
    main()
