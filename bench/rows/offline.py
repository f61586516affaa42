"""The benchmarks that send no packet, and that can also be run by themselves."""

import json
import sys

import lab

from ..figures import Goal, Sample, Table
from ..testbed import Options, succeeded

RECORDS = 1_000_000


def verdict(options: Options) -> list[Table]:
    figures = json.loads(succeeded(lab.Process([options.programs / "verdict"])).stdout)
    few, many = "10 rules", "100,000 rules"
    return [*(Table(f"Verdict, {title}", "ns",
                    {few: [Sample(figures[f"few{key}"])], many: [Sample(figures[f"many{key}"])]},
                    [Goal(many, 1.5, few)])
              for title, key in (("10 hosts", "_ns"), ("4,096 hosts", "_scattered_ns"))),
            Table("Loading a policy", "s", {many: [Sample(figures["load_seconds"])]},
                  [Goal(many, 0.5)])]


def body(options: Options) -> list[Table]:
    figures = json.loads(succeeded(lab.Process([options.programs / "body"])).stdout)
    return [Table("Judging a 1 MiB conversation", "ms",
                  {name: [Sample(value)] for name, value in figures.items()},
                  [Goal("plain", 10), Goal("zstd", 10)])]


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
