"""The host's network changes under a running sandbox, or uses the range that sandboxes see."""

import re
import subprocess

import pytest

import lab

pytestmark = pytest.mark.only_as("user")

FETCH = "curl -sS http://example.test/"
ON_DEMAND = "while read go; do curl -s -m 5 http://example.test/; echo .; done"


def ip(world, change, undo):
    subprocess.run(["ip", *change.split()], check=True)
    world.callback(subprocess.run, ["ip", *undo.split()], check=True)


def fetch(run):
    before = len(run.stdout)
    run.send()
    run.wait_for(lambda: run.stdout[before:].endswith(".\n"), "a fetch")
    return run.stdout[before:].removesuffix(".\n")


def test_a_new_resolver_is_used_and_old_answers_are_dropped(postern, world):
    home, office = world.origin("example.test"), world.origin("")
    world.write_etc("resolv.conf", "nameserver 127.0.0.1\n")
    run = postern.start("--allow example.test", ON_DEMAND)
    assert fetch(run) == ""
    world.resolve("example.test", [home.address], ttl=300)
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\n")
    lab.wait_until(lambda: fetch(run) == home.greeting, "the new resolver's answer")
    world.resolve("example.test", [office.address])
    assert fetch(run) == home.greeting
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\nsearch office.test\n")
    lab.wait_until(lambda: fetch(run) == office.greeting, "a fresh answer")


def test_a_changed_hosts_file_reaches_a_run_and_the_daemon(postern, world):
    listed, local = world.origin("example.test"), world.origin("")
    run = postern.start("--allow example.test", ON_DEMAND)
    command = f"{FETCH} -x {postern.serve('--allow example.test').proxy}"
    assert postern.direct(command).stdout == fetch(run) == listed.greeting
    world.write_etc("hosts", f"127.0.0.1 localhost\n{local.address} example.test\n")
    lab.wait_until(lambda: postern.direct(command).stdout == local.greeting, "the new entry")
    lab.wait_until(lambda: fetch(run) == local.greeting, "the new entry")


def test_the_route_goes_and_comes_back(postern, world):
    origin = world.origin("example.test")
    run = postern.start("--allow example.test", ON_DEMAND.replace("http:", "https:"))
    assert fetch(run) == origin.greeting
    with lab.World() as outage:
        ip(outage, f"route add unreachable {origin.address}", f"route del {origin.address}")
        assert fetch(run) == ""
    assert fetch(run) == origin.greeting
    assert run.one("connect", error="unreachable")


def test_an_address_that_the_host_gains_becomes_internal(postern, world):
    origin = world.origin("example.test")
    run = postern.start("--allow example.test", ON_DEMAND)
    assert fetch(run) == origin.greeting
    ip(world, f"address add {origin.address}/32 dev lo", f"address del {origin.address}/32 dev lo")
    lab.wait_until(lambda: "denied" in fetch(run), "a denial")
    assert run.find(addr=origin.address, decision="deny", reason="internal")


@pytest.mark.parametrize("address", ["198.18.0.2", "198.19.0.1"])
def test_a_vpn_that_answers_with_addresses_of_the_sandboxes_range(postern, world, address):
    with world.inside():
        subprocess.run(["ip", "route", "replace", "local", address, "dev", "lo"], check=True)
    world.callback(lambda: world.spawn(f"ip route del local {address} dev lo").wait())
    origin = world.origin("example.test", at=address)
    refused = postern.run("--allow example.test", FETCH)
    assert refused.find(addr=address, reason="internal") and "--internal" in refused.stderr
    run = postern.run("--allow example.test --internal '*=198.18.0.0/15'",
                      f"{FETCH}; curl -sS https://example.test/")
    assert run.stdout == 2 * origin.greeting
    run = postern.run(f"--allow {address}:80 --address-range 100.80.0.0/15", f"curl -sS {address}")
    assert run.stdout == origin.greeting


@pytest.mark.only_as("root", "user")
def test_the_address_range_moves_all_that_the_sandbox_sees(postern, world):
    origin = world.origin("example.test")
    run = postern.run("--allow example.test --address-range 100.80.0.0/15", (
        f"{FETCH}; {FETCH} -x 100.80.0.1:3128; getent ahostsv4 example.test; ip -4 address; "
        "ip -4 route; cat /etc/resolv.conf /etc/hosts"))
    assert run.stdout.startswith(2 * origin.greeting + "100.81.")
    assert "100.80.0.2" in run.stdout and "198.1" not in run.stdout


def test_the_manuals_address_range_passes_an_ssrf_guard(postern, world):
    world.origin("example.test")
    flag = re.search(r"--address-range [\d./]+", (lab.REPOSITORY / "docs/networks.md").read_text())
    guard = lab.python(
        "import ipaddress, socket\n"
        "print(ipaddress.ip_address(socket.gethostbyname('example.test')).is_global)")
    assert postern.run("--allow example.test", guard).stdout == "False\n"
    assert postern.run(f"--allow example.test {flag[0]}", guard).stdout == "True\n"


@pytest.mark.parametrize("block", ["100.80.0.0/16", "100.81.0.0/15", "127.0.0.0/15", "fd00::/15"])
def test_an_unusable_address_range_runs_nothing(postern, block):
    run = postern.run(f"--address-range {block}", "echo ran")
    assert (run.status, run.stdout) == (125, "") and f"--address-range {block}" in run.stderr
