"""A mirror at an internal address, with a certificate from a company's own CA."""

import pytest

import lab
from lab import services

pytestmark = pytest.mark.only_as("user")

PIP = "pip download -q --isolated --retries 0 -i https://mirror.corp.test/simple greeting"
FETCH = "curl -sSf https://mirror.corp.test/simple/"
INTERNAL = "--internal mirror.corp.test=10.77.0.0/24"


@pytest.fixture(scope="module")
def mirror(module_world):
    return services.pip_index(module_world, "mirror.corp.test", at=lab.INTERNAL,
                              ca=module_world.private_ca)


@pytest.mark.parametrize("rule, inspected", [
    ("mirror.corp.test", None), ("GET https://mirror.corp.test/simple/**", True)])
def test_pip_needs_only_the_two_flags(postern, world, mirror, rule, inspected):
    public = world.origin("example.test")
    flags = f"--allow '{rule}' --allow example.test {INTERNAL}"
    assert postern.run(flags, FETCH).status != 0
    run = postern.run(f"{flags} --upstream-ca {world.private_ca.path}",
                      f"{PIP} && ls *.whl && curl -sS https://example.test/")
    assert run.stdout == "greeting-1.0-py3-none-any.whl\n" + public.greeting
    assert run.find("connect", addr=mirror.address, decision="allow", inspected=inspected)
    assert bool(run.find("request", path="/simple/greeting/")) == bool(inspected)


def test_the_denial_prints_the_exact_flag(postern, world, mirror):
    flags = f"--allow mirror.corp.test --upstream-ca {world.private_ca.path}"
    flag = f"--internal mirror.corp.test={mirror.address}"
    assert flag in postern.run(flags, FETCH).stderr
    assert "greeting" in postern.run(f"{flags} {flag}", FETCH).stdout


def test_the_daemon_inspects_it_too(postern, world, mirror):
    daemon = postern.serve(
        f"--allow 'GET mirror.corp.test' {INTERNAL} --upstream-ca {world.private_ca.path}")
    assert "greeting" in postern.direct(f"{FETCH} -k -x {daemon.proxy}").stdout
    assert daemon.one("request", addr=mirror.address, decision="allow")


def test_a_short_name_is_taken_as_written(postern, world):
    wiki = world.origin("wiki.corp.test", at=lab.INTERNAL)
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\nsearch corp.test\n")
    fetch = "curl -sS http://wiki/"
    assert postern.direct(fetch).stdout == wiki.greeting
    flags = "--allow wiki --internal wiki=10.77.0.0/24"
    run = postern.run(flags, fetch)
    assert run.status == 6 and "full name" in run.stderr
    world.write_etc("hosts", f"127.0.0.1 localhost\n{wiki.address} wiki\n")
    assert postern.run(flags, fetch).stdout == wiki.greeting
