"""`postern log`, and what it shares with every command that reads logs."""

import gzip
import os
import pty
import re

import pytest

from records import ALLOWED, close, connect, denied, lines, lookup, record, request

pytestmark = pytest.mark.only_as("user")


def hosts(process):
    assert process.status == 0
    return re.findall(r"(\w+)\.test", process.stdout)


def on_terminal(postern, *arguments, stream="stdout", **options):
    master, slave = pty.openpty()
    postern(*arguments, **{stream: slave}, **options)
    os.write(slave, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(master, 65536)
    os.close(master)
    os.close(slave)
    return shown.decode()


def test_each_record_is_one_line(postern):
    postern.write("log", lines(
        record("start", mode="audit"), lookup("a.test", **denied(), count=3),
        connect("a.test", **ALLOWED, rule="a.test", addr="192.175.48.9"),
        request("PUT", "a.test", "/x", port=8443), close("a.test", 2048, 10),
        record("stop", exit_status=3, run_ms=12), record("lost", count=2), record("novel")))
    assert [" ".join(line.split()[2:]) for line in postern("log", "log").stdout.splitlines()] == [
        "start audit mode id: 1f", "deny dns a.test no-rule x3",
        "allow connect a.test:443 tls at 192.175.48.9 rule: a.test",
        "audit request PUT https://a.test:8443/x no-rule",
        "close a.test:443 2.0 KiB out, 10 B in, 5 ms done", "stop status 3 after 12 ms",
        "lost 2 records", "novel"]
    assert len(postern("log", "log", "--denied").stdout.splitlines()) == 2


def test_colour_is_for_terminals_and_never_comes_from_the_log(postern):
    postern.write("log", lines(request("GET", "a.test", "/\x1b]0;x\x07\n\u009b", **denied())))
    assert postern("log", "log").stdout.endswith("/\\x1b]0;x\\x07\\x0a\\xc2\\x9b  no-rule\n")
    assert "\x1b[1;31mdeny" in on_terminal(postern, "log", "log")
    assert "\x1b" not in on_terminal(postern, "log", "log", env={"NO_COLOR": 1})


def test_gzip_and_standard_input_are_read(postern):
    packed = [gzip.compress(lines(lookup(f"{name}.test")).encode()) for name in "abc"]
    postern.write("old", packed[0] + packed[1])
    postern.write("new", "\ufeff" + lines(lookup("d.test")).replace("\n", "\r\n\r\n"))
    run = postern("log", "old", "-", "new", input=packed[2])
    assert (hosts(run), run.stderr) == (list("abcd"), "")


def test_damage_costs_only_the_damaged_lines(postern):
    a, b, c = (lines(lookup(f"{name}.test")) for name in "abc")
    postern.write("log", a + c[:50] + b + "\0" * 300000 + "\n" + c + a[:-9])
    run = postern("log", "log")
    assert hosts(run) == list("abc")
    assert "skipped 3 torn or unreadable lines, starting at line 2" in run.stderr
    postern.write("cut", gzip.compress((a + b + c).encode(), 0)[:-30])
    run = postern("log", "cut")
    assert hosts(run) == list("ab") and "skipped 1" in run.stderr


@pytest.mark.parametrize("extra, expected", [(0, ["a", "b"]), (1, ["b"])])
def test_a_line_may_be_64_kib(postern, extra, expected):
    line = lines(lookup("a.test"))[:-1].ljust(65536 + extra)
    postern.write("log", line + "\n" + lines(lookup("b.test")))
    assert hosts(postern("log", "log")) == expected


@pytest.mark.parametrize("flags, expected", [
    ("--sandbox two", "b"), ("--sandbox one --sandbox c3", "ac"), ("--label team=é", "ab"),
    ("--label team=é --label job=7", "b"), ("--label job=", ""), ("--since 2026-01-02", "bc"),
    ("--until 2026-01-02T01:00+01:00", "a"), ("--since 5200w --until 2026-01-03", "ab"),
])
def test_records_are_selected(postern, flags, expected):
    postern.write("log", lines(
        lookup("a.test", sandbox="one", labels={"team": "é"}, time="2026-01-01T00:00:00.000Z"),
        lookup("b.test", sandbox="two", labels={"job": "7", "team": "é"},
               time="2026-01-02T00:00:00.000Z"),
        lookup("c.test", id="c3", time="2026-01-03T00:00:00.000Z")))
    assert hosts(postern("log", "log", *flags.split())) == list(expected)


@pytest.mark.parametrize("words, status, message", [
    ("learn absent", 1, "cannot open absent"), ("log .", 1, "Is a directory"),
    ("report text", 1, "holds no record"), ("learn", 1, "no run is on record"),
    ("log log --since monday", 2, "not a time"), ("log log --label x", 2, "KEY=VALUE"),
    ("log log --since 1h --until 2h", 2, "earlier"), ("report broken", 1, "is damaged"),
    ("replay log --sandbox typo", 2, "none of the 1 records is selected"),
    ("report --html log", 2, "looks like a log"), ("log --follow log log", 2, "one log"),
])
def test_mistakes_are_explained(postern, words, status, message):
    postern.write("log", lines(lookup("a.test")))
    postern.write("text", "allow:\n  - a.test\n")
    postern.write("broken", b"\x1f\x8b\x08" + bytes(7) + b"\xff" * 99)
    run = postern(*words.split())
    assert (run.status, run.stdout) == (status, "") and message in run.stderr


def test_following_survives_half_lines_rotation_and_truncation(postern):
    a, b, c, d = (lines(lookup(f"{name}.test")) for name in ("a", "b", "cc", "d"))
    log = postern.write("log", a + b[:40])
    follower = postern.spawn([postern.binary, "log", "log", "--follow"])
    follower.wait_for_output("a.test")
    with log.open("a") as old:
        old.write(b[40:])
    log.rename(postern.home / "log.1")
    postern.write("log", c)
    follower.wait_for_output("cc.test")
    log.write_text(d)
    follower.wait_for_output("d.test")
    assert (len(follower.stdout.splitlines()), follower.stderr) == (4, "")


def test_a_long_read_shows_progress_on_a_terminal_only(postern):
    postern.write("log", gzip.compress(b'{"event":"novel"}\n' * 100000) * 20)
    assert postern("report", "log").stderr == ""
    shown = on_terminal(postern, "report", "log", stream="stderr")
    assert re.fullmatch(r"(\r\x1b\[K\[[# ]{30}\] +\d+%  \d+ records)+\r\x1b\[Kend", shown)


@pytest.mark.parametrize("count, status", [(64, 0), (65, 2)])
def test_a_selection_has_up_to_64_names(postern, count, status):
    assert postern("log", "-", *["--sandbox=a"] * count).status == status
