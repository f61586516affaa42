"""Ways to make things go wrong for Postern, all from outside it."""

import collections
import contextlib
import functools
import mmap
import os
import random
import re
import struct
import subprocess
from pathlib import Path

from . import seal
from .world import World


def sample(steps, count):
    """A few of them, spread evenly and the same each time; POSTERN_FAULTS=N tries N times more."""
    count = min(len(steps), count * int(os.environ.get("POSTERN_FAULTS", 1)))
    choose = random.Random(count).randrange
    return [steps[choose(len(steps) * part // count, len(steps) * (part + 1) // count)]
            for part in range(count)]


def asan_options(*options):
    return {"ASAN_OPTIONS": ":".join([os.environ.get("ASAN_OPTIONS", ""), *options])}


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def is_sanitized(postern):
    return b"__asan_init" in postern.binary.read_bytes()


def memory(postern, pid):
    """The content of each mapping that has pages in use, or that shows a memory file."""
    contents, sanitized = [], is_sanitized(postern)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
        for entry in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
            first, last = (int(bound, 16) for bound in entry.split()[0].split("-"))
            in_use = re.search(r"^(Rss|Swap): +[1-9]", entry, re.M) or "memfd:" in entry
            # AddressSanitizer's shadow spans terabytes, and holds no data of the program's.
            is_shadow = sanitized and last - first > 1 << 40
            if in_use and not is_shadow and "[vvar" not in entry:
                contents.append(os.pread(file.fileno(), last - first, first))
                assert len(contents[-1]) == last - first
    return b"".join(contents)


def limit_descriptors(postern, pid, count):
    """Sets the soft limit of one of that user's processes."""
    assert postern.direct(["prlimit", "--pid", pid, f"--nofile={count}:"]).status == 0


@contextlib.contextmanager
def small_disk(postern):
    """A folder of the user's on a file system of its own, for `fill`."""
    folder = seal.directory("disk")
    subprocess.run(["mount", "-n", "-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", folder],
                   check=True)
    try:
        yield postern.own(folder)
    finally:
        subprocess.run(["umount", "-n", "--lazy", folder], check=True)


class Disk:
    """A real file system on a loop device. `folder` is the user's. It needs root."""

    def __init__(self, postern):
        self._image, self.folder = seal.directory("image") / "ext4", seal.directory("disk")
        self._postern = postern

    def __enter__(self):
        subprocess.run(["mkfs.ext4", "-q", self._image, "512M"], check=True, capture_output=True)
        subprocess.run(["mount", "-n", "-o", "loop", self._image, self.folder], check=True)
        self._image.unlink()
        self._postern.own(self.folder).chmod(0o700)
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "-n", "--lazy", self.folder], check=True)

    @contextlib.contextmanager
    def frozen(self):
        """Every write to it waits meanwhile, and no signal ends that wait."""
        subprocess.run(["fsfreeze", "--freeze", self.folder], check=True)
        try:
            yield
        finally:
            subprocess.run(["fsfreeze", "--unfreeze", self.folder], check=True)


def fill(folder):
    """Leaves no room there, and returns the file to remove."""
    with open(folder / "filler", "wb", buffering=0) as filler, contextlib.suppress(OSError):
        while True:
            filler.write(bytes(1 << 16))
    return folder / "filler"


@functools.cache
def _preload(name):
    library = seal.directory("preload") / f"{name}.so"
    subprocess.run(["cc", "-Wall", "-Werror", "-shared", "-fPIC", f'-DLIBRARY="{library}"', "-o",
                    library, Path(__file__).with_name(f"{name}.c")], check=True)
    return library


class Allocations:
    """Reaches every Postern process that starts from now on.

    It goes through /etc/ld.so.preload, because monitors and proxies do not inherit LD_PRELOAD.
    """

    EVERY_PROCESS = -1

    def __init__(self, postern):
        library = _preload("failing_malloc")
        path = Path(f"{library}.plan")
        path.write_bytes(bytes(40))
        path.chmod(0o666)
        with open(path, "r+b") as file:
            self._plan = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        postern.enter_context(World()).write_etc("ld.so.preload", f"{library}\n")
        # The libraries lose some memory of their own when an allocation fails.
        postern.env |= asan_options("verify_asan_link_order=0", "detect_leaks=0")

    @contextlib.contextmanager
    def failing(self, pid, first=1 << 62, period=0):
        self._plan[1], self._plan[2], self._plan[3], self._plan[4] = first, period, 0, 0
        self._plan[0] = pid
        try:
            yield
        finally:
            self._plan[0] = 0

    @property
    def made(self):
        return self._plan[3]

    @property
    def failed(self):
        return self._plan[4]


def strict_fork():
    """Variables with which a child that Postern forks beside a thread fails if it allocates."""
    return asan_options("verify_asan_link_order=0") | {"LD_PRELOAD": _preload("strict_fork")}


class Clock:
    """Start Postern with `env`, then `shift` the clocks that it sees."""

    def __init__(self, postern):
        self._path = postern.write("clock", bytes(16))
        self.env = asan_options("verify_asan_link_order=0") | {
            "LD_PRELOAD": _preload("shifted_clock"), "SHIFTED_CLOCK": self._path}

    def shift(self, wall=0, boot=0):
        """In seconds from the true time. A suspend advances both."""
        with open(self._path, "r+b") as file:
            file.write(struct.pack("qq", wall, boot))


def system_calls(trace):
    """The steps in what strace wrote: each a call's name, and which such call of its process."""
    counts, steps = collections.Counter(), {}
    for pid, name in re.findall(r"^(\d* *)(\w+)\(", trace.read_text(), re.MULTILINE):
        counts[pid, name] += 1
        steps[name, counts[pid, name]] = None
    return list(steps)


def strace(trace, kill_at=None):
    """The start of a command that traces into that file, and kills at a step of `system_calls`."""
    injection = ["-e", "inject={}:signal=KILL:when={}".format(*kill_at)] if kill_at else []
    return ["strace", "-o", trace, "-e", "raw=all", *injection]
