"""Tables as Markdown, for the terminal and for docs/performance.md."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import meter
from .figures import Goal, Table, require
from .subject import EXPLICIT, GATEWAY
from .testbed import Options

_LABELS = {GATEWAY: "Postern, gateway", EXPLICIT: "Postern, explicit proxy"}
_COLUMNS = (GATEWAY, "haproxy", "nginx", "squid", "mitmproxy")
_PACKAGES = ("haproxy", "nginx", "squid-openssl", "tinyproxy-bin", "mitmproxy", "bubblewrap",
             "openssl")


def label(subject: str) -> str:
    return _LABELS.get(subject, subject)


def number(value: float) -> str:
    """Three significant digits, or all that come before the point."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 0.01 else "0"


def _markdown(head: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> str:
    """The first `words` columns are text, and the rest are set to the right."""
    lines = [head, *rows]
    widths = [max(4, *map(len, column)) for column in zip(*lines)]
    cells = [[cell.ljust(width) if place < words else cell.rjust(width)
              for place, (cell, width) in enumerate(zip(line, widths))] for line in lines]
    cells.insert(1, ["-" * (width - 1) + ("-" if place < words else ":")
                     for place, width in enumerate(widths)])
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def figures(table: Table) -> str:
    head = [table.title, table.unit, "range"]
    fields = ("rate", "p50_ms", "p99_ms") if table.rate_unit else ()
    if fields:
        head += [table.rate_unit, "p50 ms", "p99 ms"]
    rows = [[label(subject), number(table.median(subject)),
             "–".join(map(number, table.spread(subject))) if len(samples) > 1 else "",
             *(number(table.median(subject, field)) for field in fields)]
            for subject, samples in table.samples.items()]
    return _markdown(head, rows)


def beside_proxies(tables: Iterable[Table]) -> str:
    rows = [[table.title, table.unit,
             *(number(table.median(name)) if name in table.samples else "" for name in _COLUMNS)]
            for table in tables if GATEWAY in table.samples]
    return _markdown(["Work", "Unit", "Postern", *_COLUMNS[1:]], rows, words=2)


def other_costs(tables: Iterable[Table]) -> str:
    lines = (f"| {table.title} | {table.unit} | " + "; ".join(
        f"{name} **{number(table.median(name))}**" for name in table.samples) + " |\n"
        for table in tables if GATEWAY not in table.samples)
    return "| Work | Unit | Medians |\n|---|---|---|\n" + "".join(lines)


def _amount(table: Table, goal: Goal, value: float) -> str:
    return f"{value:.2f}× {goal.versus}" if goal.versus else f"{number(value)} {table.unit}"


def goals(tables: Iterable[Table]) -> str:
    rows = [[table.title, label(goal.subject), _amount(table, goal, goal.limit),
             _amount(table, goal, value), "yes" if value <= goal.limit else "**no**"]
            for table in tables for goal, value in table.outcomes()]
    return _markdown(["Work", "Subject", "Goal: at most", "Measured", "Met"], rows, words=5)


def machine(options: Options) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    virtual = " (virtual)" if "hypervisor" in Path("/proc/cpuinfo").read_text() else ""
    versions = subprocess.check_output(
        ["dpkg-query", "-W", "-f", "${source:Package} ${source:Upstream-Version}\n", *_PACKAGES],
        text=True).splitlines()
    memory = meter.kibibytes("/proc/meminfo", "MemTotal") / (1 << 20)
    congestion = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    return (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
            f"{virtual}, {memory:.0f} GiB, Linux {platform.release().split('-')[0]}, "
            f"{congestion} as TCP's default congestion control, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}.\n{', '.join(versions)}.\n"
            f"Traffic is measured in {options.passes} passes, "
            f"most of them {options.seconds:g} s long.\n")


def rewrite(page: Path, sections: dict[str, str]) -> None:
    """Replaces what stands between <!-- NAME --> and <!-- /NAME -->."""
    text = page.read_text()
    for name, content in sections.items():
        before, opening, rest = text.partition(f"<!-- {name} -->\n")
        _, closing, after = rest.partition(f"<!-- /{name} -->\n")
        require(opening and closing, f"{page} has lost the markers of its section {name!r}")
        text = f"{before}{opening}\n{content}\n{closing}{after}"
    page.write_text(text)
