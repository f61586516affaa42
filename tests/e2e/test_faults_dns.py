"""A resolver that is slow, wrong or away fails look-ups, and harms nothing else."""

import random

import dnslib
import pytest

import lab
from lab import load
from lab.control import Daemon

pytestmark = pytest.mark.only_as("user")

SERVFAIL = 2
ASK = """
import socket
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
link.settimeout(20)
link.connect(("198.18.0.1", 53))
def send(name):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    link.send(b"\\0\\0\\1\\0\\0\\1" + bytes(6) + labels + b"\\0\\0\\1\\0\\1")
def ask(name):
    send(name)
    return link.recv(512)[3] & 15
def pile_up(names):
    "Returns the codes that come back at once. A denied name, answered in its turn, sets the pace."
    codes = []
    for at in range(0, len(names), 50):
        for name in names[at:at + 50] + ["denied.test"]:
            send(name)
        codes += iter(lambda: link.recv(512)[3] & 15, 3)
    return codes
"""


@pytest.fixture
def impatient(world):
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\noptions timeout:1 attempts:1\n")


def honest_reply(query, address):
    reply = dnslib.DNSRecord.parse(query).reply()
    if reply.q.qtype == dnslib.QTYPE.A:
        reply.add_answer(dnslib.RR(reply.q.qname, rdata=dnslib.A(address), ttl=60))
    return bytes(reply.pack())


DAMAGE = {
    "silent": lambda reply: None,
    "refusing": lambda reply: reply[:3] + b"\x85" + reply[4:],
    "stump": lambda reply: reply[:5],
    "cut-in-the-answer": lambda reply: reply[:6] + b"\0\1" + reply[8:-2],
    "another-id": lambda reply: bytes([reply[0] ^ 1]) + reply[1:],
    "another-name": lambda reply: reply.replace(b"\3bad", b"\3bed"),
    "too-many-answers": lambda reply: reply[:6] + b"\xff\xff" + reply[8:],
    "name-loop": lambda reply: reply.replace(b"\xc0\x0c", b"\xc0" + bytes([len(reply) - 16])),
    "noise": lambda reply: reply[:4] + random.Random(1).randbytes(400),
}


def test_bad_answers_under_load_lead_nowhere(postern, world, impatient):
    origins, bystander = load.Origins(world), world.origin("bystander.test")
    for name, damage in DAMAGE.items():
        world.resolve(f"{name}.bad.test", lambda query, damage=damage: damage(
            honest_reply(query, bystander.address)))
    world.resolve("sound.bad.test", lambda query: honest_reply(query, bystander.address))
    daemon = Daemon(postern, "--policy", postern.write("policy", load.POLICY), "--workers", "1")
    sandbox = daemon.attach("job", "--allow", "*.bad.test")
    traffic = load.Load.inside(sandbox)
    traffic.start()
    fetches = sandbox.run(["curl", "-sZ", "--parallel-immediate", "-x", "198.18.0.1:3128",
                           *(f"http://{name}.bad.test/" for name in DAMAGE)])
    assert set(traffic.stop()) == {"ok"}
    assert fetches.stdout.count("could not reach") == len(DAMAGE) and not bystander.connections
    for name in DAMAGE:
        assert daemon.process.one("request", host=f"{name}.bad.test")["error"] in (
            "failed", "not-found")
    assert sandbox.reaches("sound.bad.test")
    origins.check(daemon.process.log)


@pytest.mark.parametrize("fault", [{"delay": 0.3}, {"truncate": True}], ids=["slow", "truncated"])
def test_awkward_answers_under_load_all_arrive(postern, world, fault):
    world.resolve("*.many.test", [world.address()], **fault)
    run = postern.run("--allow *.many.test", lab.python(ASK + """
for number in range(100):
    send(f"n{number}.many.test")
print({link.recv(512)[3] & 15 for _ in range(100)})"""))
    assert run.stdout == "{0}\n"


def test_a_resolver_that_is_down_and_then_back(postern, world):
    origins = load.Origins(world)
    world.write_etc("resolv.conf", f"nameserver {world.address()}\noptions timeout:1 attempts:1\n")
    run = postern.start(["--policy", postern.write("policy", load.POLICY)], load.client(),
                        env={"RES_OPTIONS": "attempts:1"})
    traffic = load.Load(run)
    assert traffic.is_shut() and origins.received_count == 0
    assert run.find("dns", host="one.load.test", error="failed")
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\n")
    lab.wait_until(traffic.works, "the resolver to be used")


def test_a_sandbox_can_end_while_its_look_ups_are_under_way(postern, world):
    world.origin("example.test")
    world.resolve("*.slow.test", [world.address()], delay=0.5)
    daemon = Daemon(postern, "--allow", "*.slow.test", "--allow", "example.test", "--workers", "1")
    for name, ending in [("first", "detach"), ("second", "cut"), ("third", "assign")]:
        daemon.attach(name).run(lab.python(
            ASK + "pile_up([f'n{number}.slow.test' for number in range(20)])"))
        daemon(ending, name)
    assert daemon.attach("last").run(lab.python(ASK + "print(ask('a.slow.test'))")).stdout == "0\n"
    assert "a proxy process ended" not in daemon.process.stderr


@pytest.mark.parametrize("names, detail", [
    ("[f'n{number}.mute.test' for number in range(512)]", "too many look-ups are under way"),
    ("4096 * ['same.mute.test']", "too many queries are waiting")], ids=["names", "queries"])
def test_look_ups_under_way(postern, world, names, detail):
    world.write_etc("hosts", f"{world.address()} listed.test\n")
    world.write_etc("resolv.conf", f"nameserver {lab.DEAD}\noptions timeout:30\n")
    daemon = Daemon(postern, "--allow", "*.mute.test", "--allow", "listed.test", "--workers", "1")
    flood = daemon.attach("noisy").run(lab.python(ASK + f"""
names = {names}
early = pile_up(names[:-1])
send(names[-1])
print(early, ask('more.mute.test'))"""))
    assert flood.stdout == f"[] {SERVFAIL}\n"
    daemon.process.wait_for(lambda: any(detail in record.get("detail", "") for record in (
        daemon.process.find("dns", host="more.mute.test"))), "the cause")
    assert daemon.attach("quiet").run(lab.python(ASK + "print(ask('listed.test'))")).stdout == "0\n"
