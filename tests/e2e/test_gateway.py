"""The packet gate under `postern run`: what it refuses, what it logs, and what it leaves alone."""

import ctypes
import fcntl
import ipaddress
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import lab

PIDFD_GETFD, SIOCGSKNS = 438, 0x894C
PAUSE = "echo ready; read line; "

# Prints how each of COUNT attempts ended. One that is dropped in silence ends as "timeout".
ATTEMPTS = """
import errno, socket, sys
proto, address, count = sys.argv[1:]
six = ":" in address
kind, number = {"tcp": (socket.SOCK_STREAM, 0), "udp": (socket.SOCK_DGRAM, 0),
                "icmp": (socket.SOCK_DGRAM, 58 if six else 1)}[proto]
for _ in range(int(count)):
    with socket.socket(socket.AF_INET6 if six else socket.AF_INET, kind, number) as sock:
        sock.settimeout(0.9)  # less than TCP's first retransmission
        try:
            sock.connect((address, 443))
            sock.send(bytes([128 if six else 8]) + bytes(7))
            if proto != "tcp":
                sock.recv(100)
            print("reached")
        except OSError as error:
            print(errno.errorcode.get(error.errno, "timeout"))
"""


def attempts(proto, address, count=1):
    return lab.python(ATTEMPTS, proto, address, count)


def total(records):
    return sum(record.get("count", 1) for record in records)


def paused(postern, flags, then):
    run = postern.start(flags, ["sh", "-c", PAUSE + '"$@"', "sh", *then])
    run.wait_for_output("ready")
    return run


def gateway_namespace(run):
    """Only sockets hold it, so it is found through the one that listens for DNS."""
    pidfd = os.pidfd_open(run.pid)
    try:
        for path in filter(Path.is_socket, Path(f"/proc/{run.pid}/fd").iterdir()):
            copy = ctypes.CDLL(None).syscall(PIDFD_GETFD, pidfd, int(path.name), 0)
            with socket.socket(fileno=copy) as sock:
                if sock.getsockname() == ("0.0.0.0", 53):
                    return fcntl.ioctl(sock, SIOCGSKNS)
    finally:
        os.close(pidfd)
    raise AssertionError("the supervisor holds no gateway")


def nft(run, *words):
    with open(gateway_namespace(run)) as namespace:
        return subprocess.check_output(
            ["nsenter", "--net=/dev/stdin", "nft", *words], stdin=namespace, text=True)


def set_holds(elements, address):
    def bounds(element):
        if isinstance(element, str):
            return element, element
        if "range" in element:
            return element["range"]
        network = ipaddress.ip_network("{addr}/{len}".format(**element["prefix"]))
        return network[0], network[-1]

    return any(
        ipaddress.ip_address(first) <= ipaddress.ip_address(address) <= ipaddress.ip_address(last)
        for first, last in map(bounds, elements))


def test_the_ruleset_drops_by_default_and_holds_the_ranges(postern):
    run = paused(postern, "--allow 10.77.0.0/24:5432", ["true"])
    ruleset = json.loads(nft(run, "--json", "list", "ruleset"))["nftables"]
    hooked = [item["chain"] for item in ruleset if "hook" in item.get("chain", {})]
    assert [(chain["family"], chain["hook"], chain["policy"]) for chain in hooked] == [
        ("inet", "prerouting", "drop")]
    sets = {item["set"]["name"]: item["set"].get("elem", []) for item in ruleset if "set" in item}
    for name, inside, outside in [
        ("metadata4", "169.254.169.254 168.63.129.16 100.100.100.200 192.0.0.192", "10.0.0.1"),
        ("metadata6", "fd00:ec2::254 fd20:ce::254 fd00:42::42 fe80::a9fe:a9fe", "fd77::1"),
        ("internal4", "10.0.0.1 127.0.0.1 172.31.0.1 192.168.0.1 255.255.255.255", lab.HOST),
        ("internal6", "::1 fd77::1 fe80::1 ff02::1", lab.HOST6),
        ("internal6", "2001:4:111::1 2001:4:113:: 2001:40::", "2001:4:112::1"),
        ("named4", "10.77.0.0 10.77.0.255", "10.77.1.0"),
    ]:
        assert all(set_holds(sets[name], address) for address in inside.split()), name
        assert not set_holds(sets[name], outside), name


def test_the_manual_shows_the_installed_chains(postern):
    def chains(text):
        return text[text.index("chain metadata"):text.index("goto other\n", text.index("jump"))]

    manual = (lab.REPOSITORY / "docs/gateway.md").read_text()
    installed = nft(paused(postern, "", ["true"]), "list", "ruleset")
    assert chains(installed).split() == chains(manual).split()


def test_only_attempts_on_metadata_can_fill_its_queue(postern):
    installed = nft(paused(postern, "", ["true"]), "list", "ruleset")
    assert re.findall(r'log prefix "(\S+)" group 0', installed) == ["metadata-held", "metadata"]


@pytest.mark.parametrize("kind, reason", [
    (lab.PUBLIC, None), (lab.PUBLIC6, None), (lab.INTERNAL, "internal"),
    (lab.INTERNAL6, "internal"), (lab.METADATA, "metadata")])
def test_dozens_of_attempts_are_each_refused_at_once_and_logged(postern, world, kind, reason):
    address = world.origin("a.test", at=kind).address
    wire = world.watch()
    script = 'for proto in tcp udp icmp; do python3 -I -c "$0" $proto $1 40; done'
    run = postern.run("", ["sh", "-c", script, ATTEMPTS, address])
    assert run.stdout.split() == ["ECONNREFUSED"] * 120
    for proto, port in [("tcp", 443), ("udp", 443), ("icmp", None)]:
        records = run.find("packet", addr=address, proto=proto, decision="deny")
        assert total(records) == 40
        assert {record.get("port") or None for record in records} == {port}
        assert {record["reason"] for record in records} == {
            reason or ("no-rule" if proto == "tcp" else "unsupported")}
    assert not wire.to(address)
    assert postern.direct(attempts("tcp", address)).stdout == "reached\n"


@pytest.mark.only_as("root")
def test_ipv6_works_before_the_kernel_has_added_its_local_route(postern, world):
    origin = world.origin("a.test", at=lab.PUBLIC6)
    run = paused(postern, ["--allow", f"[{origin.address}]"],
                 ["curl", "-sS", "-m", "5", f"http://[{origin.address}]/"])
    command = next(pid for pid in run.descendants() if lab.proc_status(pid, "Name") == "sh")
    delete = ["nsenter", f"--net=/proc/{command}/ns/net", "ip", "-6", "route", "del", "local",
              "fd70:6f73:7465::2", "table", "local"]
    show = delete[:5] + ["show", "table", "local", "fd70:6f73:7465::2"]
    lab.wait_until(lambda: b"metric 0" in subprocess.check_output(show), "the kernel's route")
    subprocess.run(delete, check=True)  # of several, the one with the lowest metric
    assert b"metric 0" not in subprocess.check_output(show)
    run.send()
    assert origin.greeting in run.wait().stdout


def test_ping_is_told_of_the_refusal(postern, world):
    address = world.address()
    wire = world.watch()
    run = postern.run("", f"ping -n -c 1 -W 5 {address}")
    assert "Unreachable" in run.stdout
    assert run.one("packet", addr=address, proto="icmp")
    assert not wire.to(address)


def test_a_quiet_sandbox_has_nothing_logged_against_it(postern):
    abandoned_lookup = """
import socket, time
query = b"\\0\\1\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0\\1a\\4test\\0\\0\\1\\0\\1"
socket.socket(type=socket.SOCK_DGRAM).sendto(query, ("198.18.0.1", 53))
time.sleep(0.3)
"""
    run = postern.run("", lab.python(abandoned_lookup))
    assert run.one("dns", host="a.test")
    assert not run.find("packet")


def test_refusals_that_the_kernel_could_not_queue_are_counted(postern, world):
    address, sent = world.address(), 10000
    run = paused(postern, "", attempts("udp", address, sent))
    run.signal(signal.SIGSTOP)
    run.send()
    run.wait_for(lambda: run.stdout.count("ECONNREFUSED") == sent, "every refusal")
    run.signal(signal.SIGCONT)
    run.wait()
    assert run.find("lost")
    assert total(run.find("packet")) + total(run.find("lost")) == sent
    assert run.records[-1]["event"] == "stop"


@pytest.mark.parametrize("kind", [lab.PUBLIC, lab.PUBLIC6, lab.METADATA])
def test_deleting_the_ruleset_opens_nothing(postern, world, kind):
    address = world.origin("a.test", at=kind).address
    wire = world.watch()
    script = 'for proto in tcp udp; do python3 -I -c "$0" $proto $1 1; done'
    run = paused(postern, "--audit", ["sh", "-c", script, ATTEMPTS, address])
    nft(run, "flush", "ruleset")
    run.send()
    assert run.wait().stdout.split() == ["ready", "ECONNREFUSED", "ECONNREFUSED"]
    assert not wire.to(address)


def host_state():
    commands = ["ip -o link", "ip -o address", "ip -4 route show table all",
                "ip -6 route show table all", "ip rule", "ip netns list-id", "nft list ruleset"]
    return [Path("/proc/self/mountinfo").read_text(),
            *(subprocess.check_output(command.split()) for command in commands)]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_host_is_untouched_during_and_after(postern, ending):
    before = host_state()
    run = paused(postern, "", ["true"])
    assert host_state() == before
    started = run.descendants()
    run.signal(ending)
    run.wait()
    lab.wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in started),
                   "the end of every process")
    assert host_state() == before
