"""The benchmarks that send no packet, and that can also be run by themselves."""

import sys

import lab

from ..figures import Goal, Sample, Table
from ..testbed import Options, succeeded

RECORDS = 1_000_000


def logs(_: Options) -> list[Table]:
    script = lab.Process([sys.executable, lab.REPOSITORY / "bench/logs.py", RECORDS])
    seconds, memory = {}, {}
    for line in succeeded(script.wait(300)).stdout.splitlines()[2:]:
        command, records, clock, _cpu, mebibytes = line.strip("| ").split(" | ")
        memory[f"{command}, {records} records"] = [Sample(float(mebibytes))]
        if records == f"{RECORDS:,}":
            seconds[command] = [Sample(float(clock))]
    return [Table(f"Reading {RECORDS:,} records", "s", seconds,
                  [Goal("`learn`", 10), Goal("`report --html`", 10)]),
            Table("Memory to read a log", "MiB", memory)]
