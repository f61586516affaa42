"""The lab itself: it is sealed, and what other tests expect to be refused works without Postern."""

import json
import subprocess

import pytest

import lab
from lab.network import Network


def test_the_only_link_leads_to_the_world_and_ends_there(world):
    def links_that_are_up():
        links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
        return {link["ifname"] for link in links if link}

    assert links_that_are_up() == {"lo", "uplink"}
    with world.inside():
        assert links_that_are_up() == {"lo", "downlink"}


def test_a_lab_will_not_start_beside_another_link(world):
    with pytest.raises(RuntimeError, match="uplink"):
        Network()


@pytest.mark.parametrize("at", [lab.PUBLIC, lab.PUBLIC6, lab.INTERNAL, lab.INTERNAL6, lab.METADATA])
def test_every_kind_of_origin_is_reachable_and_sees_it(postern, world, at):
    origin, wire = world.origin("example.test", at=at), world.watch()
    fetch = postern.direct("id -u; curl -sS https://example.test/a http://example.test/b")
    assert fetch.stdout == f"{postern.uid}\n" + 2 * origin.greeting
    assert origin.targets == ["/a", "/b"]
    assert len(origin.connections) == 2
    assert {packet.port for packet in wire.to(origin.address)} == {80, 443}
    assert world.dns.names == {"example.test"}


def test_a_sanitizer_report_fails_the_test():
    with pytest.raises(AssertionError), lab.Postern() as runner:
        runner.direct("echo '==7==ERROR: AddressSanitizer: heap-use-after-free' >&2")
