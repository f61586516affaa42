"""What the person at the terminal is told about denials."""

import re
import shlex

import pytest

import lab
from lab.talk import HALF_CLOSE, client_hello, talk


def suggested_flags(run):
    return shlex.split(re.search(r"--(allow|internal) ('[^']*'|[^\s,;]+)", run.stderr)[0])


def test_a_denial_is_told_at_once_and_once_per_destination(postern, world):
    run = postern.start("", "for n in 1 2 3; do curl -s https://a.test/; done; "
                            "curl -s https://b.test/; read done")
    run.wait_for_output("--allow b.test")
    lines = [line for line in run.stderr.splitlines() if "a.test" in line]
    assert len(lines) == 1 and "--allow a.test" in lines[0] and ":PORT" in lines[0]
    assert run.stdout == ""


@pytest.mark.only_as("user")
@pytest.mark.parametrize("flags, url, at", [
    ("", "https://example.test/", lab.PUBLIC),
    ("--allow example.test:22", "https://example.test/", lab.PUBLIC),
    ("--allow https://example.test", "http://example.test/", lab.PUBLIC),
    ("--allow 'GET example.test/a'", "https://example.test/b*/it%27s", lab.PUBLIC),
    ("--allow example.test", "https://example.test/", lab.INTERNAL),
    ("", "https://{}/", lab.PUBLIC), ("", "http://{}/", lab.PUBLIC6),
])
def test_the_suggested_flag_does_allow_it(postern, world, flags, url, at):
    origin = world.origin("example.test", at=at)
    fetch = ["curl", "-gsf", url.format(lab.bracketed(origin.address))]
    refused = postern.run(flags, fetch)
    assert refused.status != 0 and origin.requests == []
    retried = postern.run(shlex.split(flags) + suggested_flags(refused), fetch)
    assert retried.stdout == origin.greeting


@pytest.mark.only_as("user")
@pytest.mark.parametrize("flags, at", [
    ("--allow example.test", lab.METADATA), ("--allow '*' --deny example.test", lab.PUBLIC)])
def test_no_flag_is_suggested_where_none_would_help(postern, world, flags, at):
    world.origin("example.test", at=at)
    run = postern.run(flags, "curl -s https://example.test/")
    assert "example.test" in run.stderr
    assert "--allow" not in run.stderr and "--internal" not in run.stderr


def test_a_summary_closes_a_run_that_had_denials(postern, world):
    run = postern.run("", "curl -s https://a.test https://b.test; sleep 0.2; echo END >&2; exit 3")
    summary = run.stderr.partition("END\n")[2]
    assert "denied" in summary and str(run.log) in summary
    assert run.status == 3


def test_a_run_without_denials_says_nothing(postern, world):
    origin = world.origin("example.test")
    run = postern.run("--allow example.test", "curl -sS https://example.test/")
    assert (run.stdout, run.stderr) == (origin.greeting, "")


def test_quiet_silences_hints_and_summary_but_not_the_log(postern, world):
    run = postern.run("--quiet", f"curl -s https://a.test/ https://{lab.DEAD}/")
    assert run.stderr == ""
    assert run.find("dns", decision="deny") and run.find("packet", decision="deny")


@pytest.mark.only_as("user")
def test_text_from_the_sandbox_cannot_drive_the_terminal(postern, world):
    world.origin("example.test")
    runs = [postern.run("--allow example.test", command) for command in (
        talk("example.test", 443, client_hello(b"\x1b[2J\x9b\xff\nforged"), HALF_CLOSE),
        r"dig '\027[2J\155\255\010forged.test' >/dev/null")]
    for run in runs:
        assert run.find(decision="deny")
        assert run.stderr.replace("\n", "").isprintable() and run.stderr.isascii()
        assert "\nforged" not in run.stderr
