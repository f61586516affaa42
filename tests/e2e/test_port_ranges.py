"""Port ranges and wildcards inside a name, with real traffic."""

import pytest

from lab.talk import HALF_CLOSE, talk

pytestmark = pytest.mark.only_as("user")


def test_passive_ftp_works_within_its_data_ports(postern, world):
    address, = world.host("ftp.test")
    folder = postern.write("served/hello.txt", "hello by FTP\n").parent
    world.spawn(["/usr/bin/python3", "-m", "pyftpdlib", "-i", address, "-p", "21", "-d", folder,
                 "-r", "50000-50100"], listens=(address, 21))
    fetch = "curl -sS ftp://ftp.test/hello.txt"
    for command in fetch, f"{fetch} --disable-epsv":
        run = postern.run("--allow ftp.test:21 --allow tcp://ftp.test:50000-50100", command)
        assert run.stdout == "hello by FTP\n"
        assert 50000 <= run.find("connect", decision="allow")[-1]["port"] <= 50100
    run = postern.run("--allow 'ftp.test:*' --deny ftp.test:50000-50100", fetch)
    assert run.status != 0 and run.stdout == ""
    assert run.find(decision="deny", rule="ftp.test:50000-50100")


def test_a_star_inside_a_name_is_one_label(postern, world):
    server = world.serve("logs1.eu.blob.test logs1.a.eu.blob.test logs-old.eu.blob.test", 7000)
    flags = "--allow 'logs*.*.blob.test:7000' --deny '*-old.*.blob.test'"
    assert postern.run(flags, talk("logs1.eu.blob.test", 7000, b"hi", HALF_CLOSE)).output == b"hi"
    for name, reason in ("logs1.a.eu.blob.test", "no-rule"), ("logs-old.eu.blob.test", "deny-rule"):
        assert postern.run(flags, talk(name, 7000, b"hi")).find("dns", host=name, reason=reason)
    assert len(server.connections) == 1
