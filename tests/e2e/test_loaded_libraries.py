"""The supervisor loads a library only if it may need it, and never once the command has started."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.only_as("root")  # to read the supervisor's mappings


def loaded(run):
    maps = Path(f"/proc/{run.pid}/maps").read_text()
    return set(re.findall(r"/lib(crypto|ssl|psl|idn2)\.so", maps))


def started(postern, flags):
    run = postern.start(flags, "echo started; cat")
    run.wait_for_output("started")
    return run


@pytest.mark.parametrize("flags, expected", [
    ("--allow *.example.test", set()),
    ("--allow example.test --inspect", {"crypto"}),
    ("--learn learnt.yaml", {"psl", "idn2"}),
    ("--allow b\u00fccher.test", {"psl", "idn2"}),
])
def test_a_run_loads_what_its_policy_needs(postern, flags, expected):
    assert loaded(started(postern, flags)) == expected


def test_a_run_that_can_be_granted_rules_loads_their_libraries_first(postern):
    run = started(postern, "--name job")
    assert loaded(run) == {"psl", "idn2"}
    assert postern("grant", "job", "b\u00fccher.test").status == 0
    assert run.one("policy", action="grant")["rule"] == "xn--bcher-kva.test"


@pytest.mark.parametrize("library", ["libpsl.so.5", "libidn2.so.0"])
def test_a_run_that_needs_a_damaged_library_does_not_start(postern, library):
    damaged = {"LD_LIBRARY_PATH": postern.write(f"lib/{library}", "").parent}
    assert postern.run("--allow example.test", "true", env=damaged).status == 0
    for flags in "--name job", "--learn learnt.yaml", "--allow b\u00fccher.test":
        run = postern.run(flags, "echo started", env=damaged)
        assert (run.status, run.stdout) == (125, "")
        assert library in run.stderr and "install libpsl and libidn2" in run.stderr
    doctor = postern("doctor", env=damaged)
    assert doctor.status == 1 and library in doctor.stdout + doctor.stderr
