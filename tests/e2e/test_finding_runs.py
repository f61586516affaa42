"""Which runs the log readers take when they are given no log, and `log --follow`."""

import json
import os
import pty
import re
import select

import pytest

from records import ALLOWED, lines, lookup, record

pytestmark = pytest.mark.only_as("user")

STATE = ".local/state/postern"


def look_up(postern, name, *flags):
    assert postern("run", "--quiet", *flags, "--", "getent", "hosts", f"{name}.test").status == 2


def hosts(text):
    return sorted(set(re.findall(r"(\w+)\.test", text)))


def follow(postern, *arguments, **options):
    return postern.spawn([postern.binary, "log", "--follow", *arguments], **options)


def test_a_name_or_label_selects_its_latest_run(postern):
    look_up(postern, "old", "--name", "a", "--label", "job=1")
    look_up(postern, "new", "--name", "a", "--log", "elsewhere")
    look_up(postern, "other", "--name", "b")
    assert hosts(postern("log", "--sandbox", "a").stdout) == ["new"]
    assert hosts(postern("report", "--sandbox", "a", "--sandbox", "b").stdout) == ["new", "other"]
    assert hosts(postern("learn", "--label", "job=1").stdout) == ["old"]
    assert hosts(postern("log", "--follow", "--sandbox", "a").stdout) == ["new"]
    typo = postern("log", "--sandbox", "c")
    assert typo.stdout == "" and "only the latest matching" in typo.stderr


def test_an_earlier_run_is_not_taken_for_one_that_logged_to_no_file(postern):
    look_up(postern, "old", "--name", "a")
    look_up(postern, "new", "--name", "a", "--log", "-")
    assert "no run is on record" in postern("log").stderr
    assert "did not log to a file" in postern("log", "--sandbox", "a").stderr


def test_following_can_start_before_any_run(postern):
    everything, named = follow(postern, "--denied"), follow(postern, "--sandbox", "b")
    for follower in (everything, named):
        follower.wait_for_output("waiting for a new run")
    slow = postern.start("", "echo up; read line; getent hosts slow.test")
    slow.wait_for_output("up")
    look_up(postern, "one")
    look_up(postern, "two", "--name", "b")
    slow.wait()
    everything.wait_for(lambda: hosts(everything.stdout) == ["one", "slow", "two"], "three runs")
    named.wait_for_output("stop")
    assert hosts(named.stdout) == ["two"] and named.stdout.count(" start ") == 1


def test_following_outlasts_the_latest_run_on_a_terminal_or_when_asked(postern):
    look_up(postern, "old")
    assert "add --new-runs" in postern("log", "--follow").stderr
    master, slave = pty.openpty()
    asked, on_terminal = follow(postern, "--new-runs"), follow(postern, stdout=slave)
    for follower in (asked, on_terminal):
        follower.wait_for_output("waiting for a new run")
    look_up(postern, "new")
    asked.wait_for_output("new.test")
    shown = b""
    while b"new.test" not in shown and select.select([master], [], [], 20)[0]:
        shown += os.read(master, 65536)
    os.close(master)
    os.close(slave)
    assert hosts(shown.decode()) == hosts(asked.stdout) == ["new", "old"]


def test_following_waits_for_a_log_that_is_yet_to_be_made(postern):
    follower = follow(postern, "later")
    follower.wait_for_output("waiting for later to appear")
    look_up(postern, "a", "--log", "later")
    follower.wait_for_output("a.test")


@pytest.mark.parametrize("runs", [256, 257])
def test_up_to_256_unfinished_runs_are_followed(postern, runs):
    log = postern.write("log", lines(lookup("last.test", id=str(runs - 1))))
    follower = follow(postern)
    follower.wait_for_output("waiting for a new run")
    postern.write(f"{STATE}/runs", lines(
        *(record("start", id=str(number), path=str(log)) for number in range(runs))))
    follower.wait_for_output("last.test")
    assert ("no longer following the run 0" in follower.stop().stderr) == (runs == 257)


def test_the_index_of_runs_is_bounded_and_the_older_half_is_still_searched(postern):
    look_up(postern, "first", "--name", "a")
    index = postern.home / STATE / "runs"
    index.write_text(index.read_text().ljust((1 << 20) - 1, "\n"))
    look_up(postern, "second")
    look_up(postern, "third", "--name", "c")
    assert json.loads(index.read_text())["sandbox"] == "c"
    assert hosts(postern("log", "--sandbox", "a").stdout) == ["first"]


@pytest.mark.parametrize("words, message", [
    ("log --sandbox typo", "none of the 2 records is selected"), ("empty", "the log is empty"),
    ("log --denied", "no denial in 2 records"), ("log --denied", "3 records of denials did not"),
])
def test_empty_output_is_explained(postern, words, message):
    postern.write("log", lines(lookup("a.test", **ALLOWED), record("lost", count=3)))
    postern.write("empty", "")
    run = postern("log", *words.split())
    assert (run.status, run.stdout) == (0, "") and message in run.stderr


def test_a_sandbox_with_no_command_is_given_no_exit_status(postern):
    shown = postern("log", "-", input=lines(record("stop", run_ms=5, why="gone"))).stdout
    assert shown.split()[2:] == ["stop", "after", "5", "ms", "gone"]
