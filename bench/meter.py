"""Reads what processes have used, and watches them with perf or strace."""

import collections
import contextlib
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import lab

from .testbed import Command, on_load_core, succeeded

_CPUCLOCK_SCHED = 2


def cpu_seconds(pids: Sequence[int]) -> float:
    """User and system time, of threads that have ended too. As clock_getcpuclockid(3)."""
    return sum(time.clock_gettime(~pid << 3 | _CPUCLOCK_SCHED) for pid in pids)


def kibibytes(path: str, *fields: str) -> int:
    """Adds up fields of a file such as /proc/meminfo."""
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return sum(int(words[1]) for words in lines if words[0].rstrip(":") in fields)


def memory_kib(pids: Sequence[int], *fields: str) -> int:
    return sum(kibibytes(f"/proc/{pid}/smaps_rollup", *fields) for pid in pids)


def private_kib(pids: Sequence[int]) -> int:
    """PSS without libraries' pages, whose share changes as other programs come and go."""
    return memory_kib(pids, "Pss_Anon", "Pss_Shmem")


def descriptors(pids: Sequence[int]) -> int:
    return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)


@contextlib.contextmanager
def profiled(pids: Sequence[int], output: Path) -> Iterator[None]:
    """Keeps the symbols beside `output`, because the programs vanish with the lab."""
    perf: Command = ["perf", "--buildid-dir", output.parent.resolve() / "symbols"]
    recorder = lab.Process([*on_load_core(), *perf, "record", "-g", "--buildid-mmap", "-o", output,
                            "-D", -1, "--control", "fd:0,1", "-p", ",".join(map(str, pids))])
    recorder.send("enable\n")
    recorder.wait_for_output("ack")
    yield
    recorder.send("stop\n")
    recorder.popen.wait(60)
    for program in {os.readlink(f"/proc/{pid}/exe") for pid in pids}:
        succeeded(lab.Process([*perf, "buildid-cache", "--update", program]))
    print(*perf, "report -i", output, file=sys.stderr)


class Trace:
    """The system calls of some processes, for as long as it is entered."""

    _CALL = re.compile(r"^\d+ +(?:<\.\.\. )?(\w+)[( ].*\) += (\S+)", re.MULTILINE)

    def __init__(self, pids: Sequence[int]) -> None:
        self._pids = pids
        self._output = lab.directory("strace") / "calls"
        self.counts = collections.Counter[str]()
        self.returned = collections.Counter[str]()  # the sum of each call's positive results

    def __enter__(self) -> "Trace":
        self._strace = lab.Process([*on_load_core(), "strace", "-f", "-e", "raw=all",
                                    "-o", self._output, *(f"-p{pid}" for pid in self._pids)])
        self._strace.wait_for(lambda: self._strace.stderr.count("attached") >= len(self._pids),
                              "strace to attach")
        return self

    def __exit__(self, *_: object) -> None:
        self._strace.stop()
        for name, result in self._CALL.findall(self._output.read_text()):
            self.counts[name] += 1
            self.returned[name] += int(result, 16) if result.startswith("0x") else 0
        self._output.unlink()

    def describe(self, units: int) -> str:
        return ", ".join(f"{name} {count / units:.2f}" for name, count in self.counts.most_common()
                         if count / units >= 0.005)
