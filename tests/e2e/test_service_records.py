"""TXT and SRV records are looked up for names that are allowed on a raw TCP port."""

import dnslib
import pytest

import lab

pytestmark = pytest.mark.only_as("user")

DIG = "dig +tries=1 +time=15"
RAW = "--allow tcp://cluster.db.test:27017"


def zone(*lines):
    """An answer that has those records of the type asked for."""
    def answer(query):
        reply = dnslib.DNSRecord.parse(query).reply()
        for line in lines:
            record = dnslib.RR.fromZone(f"{reply.q.qname} 60 IN {line}")[0]
            data = dnslib.DNSBuffer()  # one for each record: RFC 2782 forbids compression
            record.rdata.pack(data)
            record.rdata = dnslib.RD(data.data)
            if record.rtype == reply.q.qtype:
                reply.add_answer(record)
        return reply.pack()
    return answer


@pytest.fixture
def cluster(world):
    world.resolve("cluster.db.test", zone('TXT "authSource=admin" "&replicaSet=rs0"'))
    world.resolve("_mongodb._tcp.cluster.db.test",
                  zone("SRV 1 2 27017 one.db.test.", "SRV 3 4 27018 two.db.test."))


def test_pymongo_finds_its_servers_and_each_is_judged(postern, world, cluster):
    world.serve("one.db.test", 27017)
    world.serve("two.db.test", 27018)
    run = postern.run(f"{RAW} --allow tcp://one.db.test:27017", lab.python("""
import pymongo.uri_parser, socket
found = pymongo.uri_parser.parse_uri("mongodb+srv://cluster.db.test/")
print(found["options"]["replicaSet"], found["options"]["authSource"])
for node in sorted(found["nodelist"]):
    try:
        link = socket.create_connection(node)
        link.send(b"hi")
        print(*node, link.recv(2).decode())
    except socket.gaierror:
        print(*node, "denied")"""))
    assert run.stdout == "rs0 admin\none.db.test 27017 hi\ntwo.db.test 27018 denied\n"
    assert run.find("dns", host="cluster.db.test", detail="SRV", decision="allow")
    assert "two.db.test" not in world.dns.names


@pytest.mark.parametrize("flags, how", [(RAW, "+notcp"), (RAW, "+tcp"), ("--audit", "")])
def test_records_arrive_whole(postern, cluster, flags, how):
    run = postern.run(flags, f"{DIG} +short {how} _MongoDB._tcp.cluster.db.test SRV "
                             "cluster.db.test TXT")
    assert sorted(run.stdout.splitlines()) == [
        '"authSource=admin" "&replicaSet=rs0"', "1 2 27017 one.db.test.", "3 4 27018 two.db.test."]


@pytest.mark.parametrize("flags", [RAW, "--allow 'tcp://*.db.test:27017'", "--audit"])
def test_no_prefix_of_the_sandboxs_choice_is_sent(postern, world, cluster, flags):
    run = postern.run(flags, f"{DIG} +short _secret._tcp.cluster.db.test SRV "
                             "_secret._mongodb._tcp.cluster.db.test SRV "
                             "_mongodb._udp.cluster.db.test SRV _secret.cluster.db.test TXT "
                             "_mongodb._tcp.cluster.db.test TXT")
    assert (run.status, run.stdout, world.dns.queries) == (0, "", [])


@pytest.mark.parametrize("flags, hint", [
    ("", "--allow cluster.db.test"),
    ("--allow cluster.db.test", "tcp://NAME:PORT"),
    ("--allow https://cluster.db.test:27017", "tcp://NAME:PORT"),
    (f"{RAW} --allow cluster.db.test --deny cluster.db.test:27017", "tcp://NAME:PORT"),
    ("--audit --deny cluster.db.test", "deny rule"),
])
def test_other_names_get_no_records(postern, world, cluster, flags, hint):
    run = postern.run(flags, f"{DIG} +short _mongodb._tcp.cluster.db.test SRV cluster.db.test TXT")
    assert run.stdout == "" and hint in run.stderr
    assert {query.type for query in world.dns.queries} <= {"A", "AAAA"}


@pytest.mark.parametrize("lines, expected", [
    ([f"SRV 0 0 27017 shard-{number}.db.test." for number in range(64)], "ANSWER: 64"),
    ([f"SRV 0 0 27017 shard-{number}.db.test." for number in range(65)], "status: SERVFAIL"),
    ([f"SRV 0 0 1 {number}.{60 * 'x'}.{60 * 'y'}.test." for number in range(40)], "SERVFAIL"),
    (["SRV 0 0 0 ."], "ANSWER: 1"),
    (["SRV 0 0 1 not*a*host.test."], "status: SERVFAIL"),
    ([], "status: NOERROR"),
], ids=["most", "too-many", "too-large", "no-service", "bad-target", "none"])
def test_awkward_records(postern, world, lines, expected):
    world.resolve("_mongodb._tcp.cluster.db.test", zone(*lines), truncate=True)
    assert expected in postern.run(RAW, f"{DIG} _mongodb._tcp.cluster.db.test SRV").stdout


def test_absent_records_are_no_failure(postern, world):
    run = postern.run(RAW, f"{DIG} _mongodb._tcp.cluster.db.test SRV")
    assert "status: NXDOMAIN" in run.stdout and run.stderr == ""
