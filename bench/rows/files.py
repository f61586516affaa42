"""What --write adds to the start of a run, and to a build, in a repository of 50,000 files."""

import resource
import statistics
import time
from pathlib import Path

import lab

from ..figures import Goal, Sample, Samples, Table, interleave, require
from ..testbed import Options, Testbed, succeeded

FOLDERS, FILES_PER_FOLDER, COMPILED = 2500, 20, 200
STARTS = 20
_FLAGS = {"run": "", "run --write": "--write ."}
_MAKEFILE = f"""\
all: $(patsubst %.c,%.o,$(wordlist 1,{COMPILED},$(wildcard */*/0.c)))
\tar rcs all.a $^
\tgit status --short
"""
# Prints the milliseconds from starting Postern to the command's first output, for each start.
_TIMER = """
import subprocess, sys, time
for _ in range(int(sys.argv[1])):
    began = time.monotonic()
    with subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"started\\n"
        print((time.monotonic() - began) * 1e3)
    assert run.returncode == 0
"""


def _make_repository(postern: lab.Postern) -> Path:
    top = Path(postern.home / "project")
    for number in range(FOLDERS):
        folder = top / str(number // 50) / str(number % 50)
        folder.mkdir(parents=True)
        for file in range(FILES_PER_FOLDER):
            (folder / f"{file}.c").write_text(
                f'#include <stdio.h>\nint f{file}(void) {{ return puts("{file}"); }}\n')
    (top / "Makefile").write_text(_MAKEFILE)
    (top / ".gitignore").write_text("*.[oa]\n")
    postern.own(top)
    time.sleep(1)  # git reads again each file that is as new as its index
    succeeded(postern.direct("git init -q && git add . && git -c user.name=a -c user.email=a@b.test"
                             " commit -qm all", cwd=top, timeout=600))
    return top


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _start(postern: lab.Postern, top: Path, name: str) -> Sample:
    timer = postern.direct(lab.python(_TIMER, STARTS, "postern", "run", *_FLAGS[name].split(),
                                      "--", "echo", "started"), cwd=top)
    succeeded(timer)
    return Sample(statistics.median(map(float, timer.stdout.split())))


def _cost(postern: lab.Postern, top: Path, name: str, command: str) -> tuple[float, float]:
    """The seconds and the CPU seconds of a whole run."""
    began, cpu = time.monotonic(), _cpu_seconds()
    succeeded(postern.run(_FLAGS[name], command, cwd=top, timeout=600))
    return time.monotonic() - began, _cpu_seconds() - cpu


def measure(options: Options) -> list[Table]:
    names = list(_FLAGS)
    build_cpu: Samples = {name: [] for name in names}

    def idle(name: str) -> Sample:
        return Sample(statistics.median(_cost(postern, top, name, "true")[1] * 1e3
                                        for _ in range(STARTS)))

    def build(name: str) -> Sample:
        succeeded(postern.direct("rm -f all.a */*/0.o", cwd=top))
        seconds, cpu = _cost(postern, top, name, "make -s")
        require(len(list(top.glob("*/*/0.o"))) == COMPILED, "the build left too few objects")
        build_cpu[name].append(Sample(cpu))
        return Sample(seconds)

    with Testbed(options), lab.Postern("user") as postern:
        top = _make_repository(postern)
        first = _cost(postern, top, "run --write", "true")[0]
        starts = interleave(names, options.passes, lambda name: _start(postern, top, name))
        idles = interleave(names, options.passes, idle)
        builds = interleave(names, options.passes, build)
    starts["added"] = [Sample(confined.value - plain.value)
                       for plain, confined in zip(starts["run"], starts["run --write"])]
    starts["the first, to its end"] = [Sample(first * 1e3)]
    within = [Goal("run --write", 1.05, "run")]
    return [Table("Start in 50,000 files", "ms", starts, [Goal("added", 10)]),
            Table("`true` in 50,000 files", "CPU ms", idles),
            Table("A build in 50,000 files", "s", builds, within),
            Table("The same build", "CPU s", build_cpu, within)]
