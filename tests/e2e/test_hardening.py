"""The binary is built with the toolchain's defences."""

import functools
import os
import re
import subprocess

import pytest

from lab.postern import binary


@functools.cache
def readelf(flag):
    return subprocess.check_output(["readelf", "--wide", flag, binary()], text=True)


SIGNS = {
    "pie": ("--dynamic", r"FLAGS_1.* PIE"),
    "relro": ("--segments", r"GNU_RELRO"),
    "bind-now": ("--dynamic", r"FLAGS.* BIND_NOW"),
    "no-executable-stack": ("--segments", r"GNU_STACK .* RW +0x"),
    "stack-protector": ("--dyn-syms", r" __stack_chk_fail"),
    "fortified-or-sanitized": ("--dyn-syms", r" __\w+printf_chk| __asan_init"),
}


@pytest.mark.parametrize("flag, pattern", SIGNS.values(), ids=SIGNS)
def test_the_binary_has(flag, pattern):
    assert re.search(pattern, readelf(flag))


def test_no_code_is_writable():
    assert not re.search(r"LOAD .* RWE", readelf("--segments"))
    assert "TEXTREL" not in readelf("--dynamic")


def test_libraries_come_from_the_system_unless_the_build_said_otherwise():
    searched = re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.*)\]", readelf("--dynamic"))
    assert searched == os.environ.get("POSTERN_RUNPATH", "").split()


def test_it_calls_nothing_newer_than_glibc_2_34():
    """RHEL 9 has that version. `make test-old-libc` builds with it."""
    imports = re.findall(r" UND (\w+)@GLIBC_2\.(\d+)", readelf("--dyn-syms"))
    newer = {name for name, minor in imports if int(minor) > 34}
    # Later headers give new names to old functions, such as __isoc23_strtol.
    assert imports and not {name for name in newer if not name.startswith("__")}
