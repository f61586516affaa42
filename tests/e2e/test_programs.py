"""Records say which program made an attempt."""

import json
import re
import signal

import pytest

import lab
from lab.control import Daemon

LOOK_UP = """
import socket
try:
    socket.getaddrinfo("a.test", 443)
except OSError:
    pass
"""


def who(records):
    return {(record.get("program"), *record.get("parents", ())) for record in records}


def script(postern, name, text):
    postern.write(name, "#!/bin/sh\n" + text + "\n").chmod(0o755)


def test_a_denied_look_up_names_the_program_and_its_parents(postern, world):
    script(postern, "install", "curl -s https://a.test/hunter2; :")
    run = postern.run("", "./install; :")
    assert who(run.find("dns", host="a.test")) == {("curl", "install", "sh")}
    assert "denied a.test for curl, started by install, started by sh: " in run.stderr
    assert "hunter2" not in run.log.read_text()


def test_each_of_many_short_processes_is_told_apart(postern, world):
    run = postern.run("", "for n in $(seq 8); do getent hosts n$n.test & echo $!; done; wait")
    for number, pid in enumerate(run.stdout.split(), 1):
        found = run.find("dns", host=f"n{number}.test")
        assert {(record["program"], record["pid"]) for record in found} == {("getent", int(pid))}


@pytest.mark.only_as("user")
@pytest.mark.parametrize("flags, command, at, event, decision", [
    ("--allow https://a.test", "curl -s http://a.test/", lab.PUBLIC, "connect", "deny"),
    ("--allow 'GET a.test/a'", "curl -s https://a.test/b", lab.PUBLIC, "request", "deny"),
    ("--allow a.test", "curl -s https://a.test/", lab.INTERNAL, "connect", "deny"),
    ("", "dig +tcp a.test", lab.PUBLIC, "dns", "deny"),
    ("--audit", "curl -s https://a.test/", lab.PUBLIC, "connect", "audit"),
    ("--audit", "curl -gs http://{}/", lab.PUBLIC6, "request", "audit"),
    ("--allow a.test --log-programs", "curl -s https://a.test/", lab.PUBLIC, "connect", "allow"),
])
def test_every_kind_of_judgement_names_it(postern, world, flags, command, at, event, decision):
    origin = world.origin("a.test", at=at)
    words = command.format(lab.bracketed(origin.address)).split()
    run = postern.run(flags, words)
    assert who(run.find(event, decision=decision)) == {(words[0],)}


@pytest.mark.parametrize("at, url, event", [
    (lab.PUBLIC, "{}", "packet"), (lab.PUBLIC6, "{}", "packet"), (lab.INTERNAL, "{}", "packet"),
    (lab.METADATA, "{}", "packet"), (lab.PUBLIC, "a.test:8080", "connect")])
def test_a_connection_that_the_ruleset_refuses_names_it(postern, world, at, url, event):
    url = url.format(lab.bracketed(world.origin("a.test", at=at).address))
    run = postern.run("--allow a.test", ["curl", "-gsv", "-m", "10", url])
    assert run.status == 7 and "Connection refused" in run.stderr
    assert who([run.one(event, decision="deny")]) == {("curl",)}


def test_a_refused_connection_that_nothing_waits_for_is_logged(postern, world):
    run = postern.run("", lab.python(f"""
import os, socket
link = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
link.connect_ex(("{lab.DEAD}", 443))
os._exit(0)"""))
    assert run.one("packet", addr=lab.DEAD)


@pytest.mark.only_as("user")
def test_allowed_traffic_names_none_by_default(postern, world):
    world.origin("a.test")
    run = postern.run("--allow a.test", "curl -s http://a.test/ http://b.test/")
    assert who(run.find(decision="allow")) == {(None,)}


@pytest.mark.only_as("user")
def test_host_pid_is_the_process_as_the_host_sees_it(postern, world):
    run = postern.start("", lab.python(LOOK_UP + "input()"))
    record = run.wait_for_record("dns", host="a.test")
    with open(f"/proc/{record['host_pid']}/status") as status:
        assert f"NSpid:\t{record['host_pid']}\t{record['pid']}\n" in status.read()


@pytest.mark.only_as("user")
@pytest.mark.parametrize("name, logged", [
    (b"npm i hunter2", "npm"), (b"\x1b[2J\xff\"\nPPid:\t1", '?[2J?"\\nPPid:?1'), (b"", "?")])
def test_a_chosen_name_stays_text_and_brings_no_arguments(postern, world, name, logged):
    rename = f"import ctypes; ctypes.CDLL(None).prctl(15, {name})"
    run = postern.run("", lab.python(rename + LOOK_UP))
    assert who(run.find("dns")) == {(logged,)}
    assert run.stderr.replace("\n", "").isprintable()


@pytest.mark.only_as("user")
def test_log_report_and_learn_show_it(postern, world):
    world.origin("a.test")
    log = postern.run("--audit", "curl -s https://a.test/; :").log
    assert re.search(r"connect .* pid \d+: curl, started by sh", postern("log", log).stdout)
    assert re.search(r"a.test:443 .* curl, started by sh", postern("report", log).stdout)
    row, = json.loads(postern("report", "--json", log).stdout)["audited"]
    assert row["programs"] == [{"program": "curl", "parents": ["sh"]}]
    assert re.search(r"- a.test  # .*; used by curl, started by sh", postern("learn", log).stdout)


@pytest.mark.only_as("user")
def test_a_flood_of_denials_loses_no_attempt_and_stops_no_traffic(postern, world):
    origin = world.origin("b.test")
    run = postern.run("--allow b.test", lab.python("""
import socket, urllib.request
resolver = open("/etc/resolv.conf").read().split("nameserver")[1].split()[0]
query = b"\\0\\1\\1\\0\\0\\1" + bytes(6) + b"\\1a\\4test\\0\\0\\1\\0\\1"
for burst in range(30):
    sockets = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(50)]
    for each in sockets:
        each.sendto(query, (resolver, 53))
    urllib.request.urlopen("http://b.test/").read()
    for each in sockets:
        each.recv(512)
"""))
    assert run.status == 0 and len(origin.requests) == 30
    denials = run.find("dns", host="a.test")
    assert len(denials) < 100 and "program" in denials[0]
    assert sum(record.get("count", 1) for record in denials) == \
        run.one("stop")["totals"]["denied"] > 0


def test_an_attached_sandbox_names_it_too_and_only_its_own_processes(postern, world):
    daemon = Daemon(postern)
    daemon.attach("job").run("curl -s https://a.test/; :")
    assert who(daemon.process.find("dns", host="a.test")) == {("curl", "sh")}


@pytest.mark.only_as("user")
def test_a_denial_is_answered_and_logged_when_no_search_is(postern, world):
    daemon = Daemon(postern)
    sandbox = daemon.attach("job")
    sandbox.run("curl -s https://a.test/")
    daemon.process.signal(signal.SIGSTOP)
    try:
        assert sandbox.run("curl -s -m 10 https://b.test/").status == 6
    finally:
        daemon.process.signal(signal.SIGCONT)
    assert who(daemon.process.find("dns", host="b.test")) == {(None,)}


@pytest.mark.only_as("user")
def test_seven_parents_are_logged_and_three_are_shown(postern, world):
    script(postern, "nest", '[ "$1" = 0 ] && exec curl -s a.test; ./nest $(($1 - 1)); :')
    run = postern.run("", "./nest 10")
    assert who(run.find("dns")) == {("curl", *["nest"] * 7)}
    assert f"for curl{', started by nest' * 3}: " in run.stderr
