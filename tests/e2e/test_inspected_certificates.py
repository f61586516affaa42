"""The certificates on both sides of an inspected connection."""

import pytest

import lab

INSPECT = "--allow example.test --inspect"
FETCH = "curl -sS -w '%{http_code}' https://example.test/"

pytestmark = pytest.mark.only_as("user")


def save_leaf(host="example.test"):
    name = f"-servername {host}" if host.endswith(".test") else ""
    return f"openssl s_client -connect {host}:443 {name} </dev/null | openssl x509 >leaf"


@pytest.mark.parametrize("make_context, why", [
    (lambda world: world.private_ca.context("example.test"), "issuer"),
    (lambda world: world.ca.context("other.test"), "mismatch"),
    (lambda world: world.ca.context("example.test", days=-1), "expired"),
], ids=["untrusted", "another-name", "expired"])
def test_an_origin_that_fails_verification_is_a_502_that_says_why(
        postern, world, make_context, why):
    origin = world.origin("example.test", tls=make_context(world))
    run = postern.run(INSPECT, FETCH)
    assert run.stdout.endswith("502") and why in run.stdout
    assert origin.connections and origin.received == b""


@pytest.mark.parametrize("how", ["--upstream-ca", "SSL_CERT_FILE"])
def test_a_private_ca_can_be_trusted(postern, world, how):
    origin = world.origin("example.test", tls=world.private_ca.context("example.test"))
    path = world.private_ca.path
    run = (postern.run(f"{INSPECT} {how} {path}", FETCH) if how.startswith("--")
           else postern.run(INSPECT, FETCH, env={how: path}))
    assert run.stdout == origin.greeting + "200"


@pytest.mark.parametrize("host", [
    "example.test", "under_score.test", "xn--bcher-kva.test", ".".join(3 * ["a" * 63] + ["test"]),
    lab.PUBLIC, lab.PUBLIC6,
], ids=lambda host: host[:20])
def test_a_leaf_is_valid_for_any_host(postern, world, host):
    if host.endswith(".test"):
        origin = world.origin(host)
    else:
        origin = world.origin("", at=host)
        host = lab.bracketed(origin.address)
    run = postern.run(["--allow", f"GET https://{host}:443"], (
        f"curl -gsS 'https://{host}/' && {save_leaf(host)} && "
        f"openssl verify -x509_strict -purpose sslserver leaf && openssl x509 -text -in leaf"))
    assert run.stdout.startswith(origin.greeting + "leaf: OK")
    assert "P-256" in run.stdout and "Lab public CA" not in run.stdout


def test_each_run_has_a_ca_of_its_own(postern, world):
    world.origin("example.test")
    first = postern.run(INSPECT, f"{save_leaf()}; openssl verify leaf")
    assert first.status == 0
    assert postern.run(INSPECT, "openssl verify leaf").status == 2


def test_a_lasting_ca(postern, world):
    origin = world.origin("example.test")
    assert postern("ca", "init", "ca").status == 0
    flags = f"{INSPECT} --ca ca"
    assert postern.run(flags, f"{FETCH}; {save_leaf()}").stdout == origin.greeting + "200"
    assert postern.run(flags, "openssl verify leaf").status == 0


def test_a_policy_of_tunnels_leaves_trust_alone(postern):
    look = "env | grep -E 'CERT|CA_?(BUNDLE|INFO)'; cat /etc/ssl/certs/ca-certificates.crt"
    assert postern.run("--allow example.test", look).stdout == postern.direct(look).stdout


@pytest.mark.parametrize("client", [
    "curl -sS --capath /none --cacert {} https://example.test/",
    "curl -sS --tls-max 1.2 --capath /none --cacert {} https://example.test/",
    "python3 -c \"import requests; requests.get('https://example.test/', verify='{}')\"",
], ids=["curl", "tls1.2", "requests"])
def test_a_client_that_rejects_the_certificate_is_logged_with_advice(postern, world, client):
    world.origin("example.test")
    run = postern.run(INSPECT, client.format(world.ca.path) + " 2>/dev/null")
    assert run.status != 0
    assert run.one("close", host="example.test", why="certificate-rejected")
    assert "example.test" in run.stderr and "certificate" in run.stderr


@pytest.mark.parametrize("days, warned", [(10, True), (40, False)])
def test_a_ca_near_its_end_gets_a_warning(postern, days, warned):
    assert postern.direct(
        f"mkdir ca && openssl req -x509 -nodes -days {days} -subj /CN=ca -keyout ca/ca.key "
        "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -out ca/ca.pem").status == 0
    run = postern.run(f"{INSPECT} --ca ca", "true")
    assert run.status == 0 and run.stderr.count("the CA in ca expires in about") == warned


def test_a_wildcard_certificate_covers_a_name_with_an_underscore(postern, world):
    origin = world.origin("my_db.example.test", tls=world.ca.context("*.example.test"))
    run = postern.run("--allow my_db.example.test --inspect", "curl -sS https://my_db.example.test")
    assert run.stdout == origin.greeting
