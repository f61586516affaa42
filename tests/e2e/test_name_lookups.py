"""The first gate: the gateway answers DNS itself, and asks upstream only about allowed names."""

import ipaddress

import pytest

import lab

STAND_INS = ipaddress.ip_network("198.19.0.0/16")
DIG = "dig +tries=1 +time=15"


def stand_ins(run):
    addresses = run.stdout.split()
    assert addresses and all(ipaddress.ip_address(each) in STAND_INS for each in addresses)
    return addresses


def test_an_empty_policy_allows_nothing(postern, world):
    origin = world.origin("example.test")
    fetches = f"curl -sS https://example.test/ http://example.test/ http://{origin.address}/"
    assert postern.direct(fetches).stdout == 3 * origin.greeting
    world.dns.queries.clear()
    wire = world.watch()
    run = postern.run("", fetches)
    assert run.stdout == ""
    assert run.find("dns", host="example.test", decision="deny", reason="no-rule")
    assert run.find("packet", addr=origin.address, port=80, decision="deny")
    assert not run.find(decision="allow")
    assert wire.to(origin.address) == [] and world.dns.queries == []


@pytest.mark.parametrize("how", ["", "+tcp", f"@{lab.RESOLVER}", f"+tcp @{lab.DEAD}"])
def test_upstream_never_hears_of_a_denied_name(postern, world, how):
    world.host("example.test secret.example.test example.test.evil.test")
    run = postern.run("--allow example.test", (
        f"{DIG} {how} secret.example.test A secret.example.test TXT example.test.evil.test AAAA "
        "example.test A | grep -o 'status: [A-Z]*'"))
    assert run.stdout.split()[1::2] == ["NXDOMAIN", "NXDOMAIN", "NXDOMAIN", "NOERROR"]
    assert world.dns.names == {"example.test"}
    assert {record["host"] for record in run.find("dns", decision="deny")} == {
        "secret.example.test", "example.test.evil.test"}


def test_a_name_keeps_one_stand_in_of_its_own(postern, world):
    world.host("a.test b.test")
    run = postern.run("--allow a.test --allow b.test",
                      f"{DIG} +short a.test b.test A.TeSt. a.test +tcp")
    first, other, respelled, by_tcp = stand_ins(run)
    assert first == respelled == by_tcp != other


@pytest.mark.only_as("user")
@pytest.mark.parametrize("kind", ["AAAA", "TXT", "MX", "HTTPS", "ANY"])
def test_other_record_types_are_empty_and_never_forwarded(postern, world, kind):
    world.host("example.test", at=[lab.PUBLIC, lab.PUBLIC6])
    run = postern.run("--allow example.test", f"{DIG} example.test -t {kind}")
    assert "status: NOERROR" in run.stdout and "ANSWER: 0" in run.stdout
    assert {query.type for query in world.dns.queries} <= {"A", "AAAA"}


def cut_off_answer(query):
    question = query[12:query.index(0, 12) + 5]
    return query[:2] + b"\x81\x80\0\1\0\1\0\0\0\0" + question + b"\xc0\x0c\0\1"


@pytest.mark.parametrize("answer, status, error", [
    (lab.NXDOMAIN, "NXDOMAIN", "not-found"),
    (lab.SERVFAIL, "SERVFAIL", "failed"),
    (lab.REFUSED, "SERVFAIL", "failed"),
    (lab.SILENCE, "SERVFAIL", "failed"),
    (cut_off_answer, "SERVFAIL", "failed"),
], ids=["absent", "failing", "refusing", "silent", "malformed"])
def test_a_failed_look_up_allows_nothing(postern, world, answer, status, error):
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\noptions timeout:1 attempts:1\n")
    world.resolve("example.test", answer)
    run = postern.run("--allow example.test", f"{DIG} example.test")
    assert f"status: {status}" in run.stdout and "ANSWER: 0" in run.stdout
    assert run.find("dns", host="example.test", error=error)


@pytest.mark.only_as("user")
@pytest.mark.parametrize("options", [{"truncate": True}, {"delay": 0.3}, {"alias": "cdn.test"}],
                         ids=["truncated", "slow", "cname"])
def test_awkward_answers_still_work(postern, world, options):
    origin = world.origin("example.test")
    world.resolve("example.test", [origin.address], **options)
    run = postern.run("--allow example.test", "curl -sS https://example.test/")
    assert run.stdout == origin.greeting


def test_a_slow_look_up_holds_up_no_other(postern, world):
    origin = world.origin("quick.test")
    world.resolve("slow.test", lab.SILENCE)
    run = postern.start("--allow slow.test --allow quick.test",
                        f"{DIG} slow.test >/dev/null & read go; curl -sS http://quick.test/")
    lab.wait_until(lambda: "slow.test" in world.dns.names)
    assert run.wait().stdout == origin.greeting


def test_the_hosts_search_list_is_not_applied(postern, world):
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\nsearch corp.test\n")
    world.host("absent.test.corp.test")
    assert postern.direct("getent hosts absent.test").status == 0
    world.dns.queries.clear()
    assert postern.run("--allow absent.test", "getent hosts absent.test").status == 2
    assert world.dns.names == {"absent.test"}


def test_the_hosts_file_is_honoured_and_allows_nothing(postern, world):
    origin = world.origin("listed.test unlisted.test")
    world.write_etc("hosts", f"{origin.address} listed.test unlisted.test\n")
    run = postern.run("--allow listed.test", "curl -sS https://listed.test/ https://unlisted.test/")
    assert (run.status, run.stdout) == (6, origin.greeting)
    assert world.dns.queries == []


def test_the_resolver_flag_replaces_resolv_conf(postern, world):
    origin = world.origin("example.test")
    world.write_etc("resolv.conf", f"nameserver {lab.DEAD}\n")
    wire = world.watch()
    run = postern.run(f"--allow example.test --resolver {lab.RESOLVER}:53",
                      "curl -sS http://example.test/")
    assert run.stdout == origin.greeting
    assert wire.to(lab.DEAD) == []


def test_a_stand_in_that_was_never_given_out_leads_nowhere(postern, world):
    run = postern.run("--allow '*'", "curl -sS https://198.19.200.200/")
    assert run.status != 0
    assert run.find(decision="deny") and not run.find(decision="allow")
