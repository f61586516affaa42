"""The unpacked programs, and an image for them. Nothing they write outlives the lab."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import lab
from lab import recipes

CONTROL_GROUPS = Path("/sys/fs/cgroup")


def mount(*words):
    subprocess.run(["mount", "-n", *words], check=True)


@pytest.fixture(scope="session")
def unpacked():
    """Puts them on the lab's PATH, and covers the places where they keep things unasked."""
    source, folder = lab.REPOSITORY / "build/runtimes", lab.directory("unpacked")
    assert source.is_dir() and lab.has_root(), "run `make test-runtimes`, as root"
    mount("--bind", source, folder)  # the checkout may be closed to the unprivileged user
    for place in ("/opt", "/var/lib"):
        layers = f"lowerdir={place},upperdir={lab.directory()},workdir={lab.directory()}"
        mount("-t", "overlay", "-o", layers, "overlay", place)
    mount("-t", "tmpfs", "tmpfs", "/dev/shm")
    os.environ["PATH"] = f"{folder}/usr/sbin:{folder}/usr/bin:{os.environ['PATH']}"
    return folder


@pytest.fixture(scope="session")
def image_archive():
    return shutil.make_archive(lab.directory("image") / "image", "tar", recipes.rootfs())


@pytest.fixture(scope="session", autouse=True)
def no_control_group_is_left(unpacked):
    """Control groups belong to the machine, and the engines leave their parent groups behind."""
    def parents():
        return {path for name in ("docker", "libpod_parent", "libpod_parent/conmon")
                for depth in ("", "*/") for path in CONTROL_GROUPS.glob(depth + name)}

    before = parents()
    yield
    for path in sorted(parents() - before, reverse=True):
        with contextlib.suppress(OSError):
            path.rmdir()
