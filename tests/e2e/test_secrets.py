"""A secret goes to its host, over verified TLS, and is never inside the sandbox."""

import base64
import json

import pytest

import lab
from lab import seal, services
from lab.talk import request, start_tls, statuses, talk

VALUE = "real-4f9a1c7e52d08b36"
ENV = {"TOKEN": VALUE}
FLAGS = "--allow api.test --allow other.test --secret TOKEN=api.test"
BEARER = 'curl -sS -H "Authorization: Bearer $TOKEN"'


def policy(postern, allow=("api.test",), **secret):
    document = {"allow": allow, "secrets": {"TOKEN": {"from": "env:TOKEN"} | secret}}
    return ["--policy", postern.write("policy.yaml", json.dumps(document))]


def never_shown(run):
    return VALUE not in run.stdout + run.stderr + run.log.read_text()


@pytest.mark.parametrize("version", ["1.1", "2"])
@pytest.mark.parametrize("header, form", [
    ("Authorization", "Bearer {}"), ("Authorization", "token {}"), ("X-Api-Key", "{}")])
def test_the_placeholder_is_swapped_for_the_value(postern, world, version, header, form):
    origin = world.origin("api.test", http2=version == "2")
    run = postern.run(FLAGS, f'echo $TOKEN; curl -sS --http{version} https://api.test/ '
                             f'-H "{header}: {form.format("$TOKEN")}"', env=ENV)
    assert origin.requests[0].headers[header] == form.format(VALUE)
    assert run.one("request", secret="TOKEN", decision="allow")
    assert run.stdout.split("\n")[0] and never_shown(run)


def test_git_signs_in_with_the_placeholder_as_its_password(postern, world, tmp_path):
    (tmp_path / "users").write_text(f"git:{{PLAIN}}{VALUE}\n")
    services.git_http(world, "api.test", "app.git",
                      directives=f"auth_basic git; auth_basic_user_file {tmp_path}/users;")
    clone = "git clone -q https://git:{}@api.test/app.git && cat app/README"
    assert postern.run(FLAGS, clone.format("wrong"), env=ENV).status != 0
    run = postern.run(FLAGS, clone.format("$TOKEN"), env=ENV)
    assert run.stdout == "hello from git\n" and never_shown(run)


@pytest.mark.only_as("user")
def test_the_placeholder_as_a_basic_user_name(postern, world):
    origin = world.origin("api.test")
    postern.run(FLAGS, "curl -sS -u $TOKEN: https://api.test/", env=ENV)
    assert base64.b64decode(origin.requests[0].headers["Authorization"][6:]).decode() == f"{VALUE}:"


@pytest.mark.only_as("user")
def test_a_value_from_a_file_in_a_named_header(postern, world):
    origin = world.origin("api.test")
    source = postern.write("token", VALUE + "\n", 0o600)
    run = postern.run(
        policy(postern, to=["api.test"], header="X-Own", **{"from": f"file:{source}"}),
        f'cat token; curl -sS -H "X-Own: $TOKEN" https://api.test/; {BEARER} https://api.test/')
    assert [request.headers["X-Own"] for request in origin.requests] == [VALUE]
    assert run.one("request", decision="deny", reason="secret-misplaced") and never_shown(run)


@pytest.mark.only_as("user")
@pytest.mark.parametrize("fetch", [
    f"{BEARER} https://other.test/v1/a", f"{BEARER} http://other.test/v1/a",
    f"{BEARER} http://api.test/v1/a", f"{BEARER} https://api.test/v2/a",
    f"{BEARER} -X DELETE https://api.test/v1/a", f"{BEARER} https://api.test/v1/..%2fv2/a",
    "curl -sS -u x:$TOKEN https://other.test/v1/a", "curl -sS -A $TOKEN https://api.test/v1/a",
    f"{BEARER} -b session=$TOKEN https://api.test/v1/a",
])
def test_a_placeholder_going_anywhere_else_is_refused(postern, world, fetch):
    origin = world.origin("api.test other.test")
    flags = "--allow api.test --allow other.test --inspect --secret 'TOKEN=GET api.test/v1/**'"
    run = postern.run(flags, fetch, env=ENV)
    assert run.one("request", decision="deny")["reason"] in ("secret-misplaced", "bad-request")
    assert origin.received == b"" and never_shown(run)


@pytest.mark.only_as("user")
@pytest.mark.parametrize("asking, passes", [
    ("-X TRACE", False), ("-H 'X-HTTP-Method-Override: trace'", False),
    ("-G -d _method=%54RACK", False), ("-H 'X-HTTP-Method-Override: PATCH' -G -d trace=1", True)])
def test_a_method_that_echoes_gets_no_secret(postern, world, asking, passes):
    origin = world.origin("api.test")
    run = postern.run(FLAGS, f"{BEARER} {asking} https://api.test/", env=ENV)
    assert (VALUE.encode() in origin.received) == passes
    assert bool(run.find("request", reason="secret-misplaced")) != passes


@pytest.mark.only_as("user")
def test_a_secret_for_an_address_goes_to_no_other_site_there(postern, world):
    origin = world.origin("theirs.test")
    at = origin.address
    run = postern.run(f"--allow {at} --secret TOKEN={at}", (
        f"{BEARER} https://{at}/ours; {BEARER} -H 'Host: theirs.test' https://{at}/; "
        f"{BEARER} --resolve theirs.test:443:{at} https://theirs.test/"), env=ENV)
    assert origin.targets == ["/ours"]
    assert len(run.find("request", reason="secret-misplaced")) == 2


@pytest.mark.only_as("user")
def test_exclusive_knows_a_header_however_it_is_spelled_or_placed(postern, world):
    origin = world.origin("api.test")
    names = ["X_Own", "X.Own", "X.Api.Key", "X~Vault~Token"]
    asked = [request("api.test", headers=f"{name}: mine\r\n", last=False) for name in names]
    trailing = request("api.test", "/trailers", "POST", "Transfer-Encoding: chunked\r\n",
                       "0\r\nX-Own: mine\r\nJob-Token: mine\r\nChecksum: 1\r\n\r\n")
    run = postern.run(policy(postern, to=["api.test"], header="X-Own", exclusive=True),
                      talk("api.test", 443, start_tls("api.test"), *asked, trailing), env=ENV)
    assert statuses(run) == [403] * len(names) + [200]
    assert b"mine" not in origin.received


@pytest.mark.only_as("user")
def test_exclusive_drops_trailers_that_came_while_a_person_was_asked(postern, world):
    origin = world.origin("api.test")
    flags = policy(postern, allow=["GET api.test"], to=["api.test"], header="X-Own", exclusive=True)
    run = postern.start([*flags, "--ask"], talk("api.test", 443, start_tls("api.test"), request(
        "api.test", "/", "POST", "Transfer-Encoding: chunked\r\n",
        "4\r\nbody\r\n0\r\nX-Own: mine\r\n\r\n")), env=ENV)
    assert postern("ask", run.wait_for_record("question")["question"], "once").status == 0
    assert statuses(run.wait()) == [200]
    assert [(asked.body, asked.trailers) for asked in origin.requests] == [(b"body", {})]


@pytest.mark.only_as("user")
def test_only_headers_are_swapped(postern, world):
    origin = world.origin("api.test")
    run = postern.run(f"{FLAGS} --quiet",
                      "printf $TOKEN >&2; curl -s -d $TOKEN https://api.test/?q=$TOKEN", env=ENV)
    assert origin.requests[0].body.decode() == run.stderr
    assert VALUE.encode() not in origin.received


@pytest.mark.only_as("user")
def test_an_origin_that_fails_verification_gets_nothing(postern, world):
    origin = world.origin("api.test", tls=world.private_ca.context("api.test"))
    run = postern.run(FLAGS, f"{BEARER} -k -w '%{{http_code}}' https://api.test/", env=ENV)
    assert run.stdout.endswith("502") and never_shown(run)
    assert origin.received == b""


@pytest.mark.only_as("user")
def test_a_secrets_rule_allows_nothing(postern, world):
    origin = world.origin("api.test")
    run = postern.run("--secret TOKEN=api.test", f"{BEARER} https://api.test/", env=ENV)
    assert run.find("dns", host="api.test", decision="deny")
    assert origin.connections == []


@pytest.mark.only_as("user")
@pytest.mark.parametrize("exclusive", [False, True])
def test_exclusive_refuses_any_other_credential(postern, world, exclusive):
    origin = world.origin("api.test")
    others = ["curl -s -H 'Authorization: Bearer mine'", "curl -s -u me:mine",
              "curl -s -H 'X-Api-Key: mine'", f"{BEARER} -H 'X-Api-Key: mine'",
              'curl -s -H "Authorization: Bearer mine, Bearer $TOKEN"', "curl -s -b session=mine",
              "curl -s -G -d access_token=mine"]
    fetches = [f"{BEARER} https://api.test/ours", "curl -s https://api.test/anonymous"]
    run = postern.run(policy(postern, to=["api.test"], exclusive=exclusive), "; ".join(
        fetches + [f"{other} https://api.test/theirs" for other in others]), env=ENV)
    refused = len(others) if exclusive else 0
    assert [request.path for request in origin.requests] == (
        ["/ours", "/anonymous"] + (len(others) - refused) * ["/theirs"])
    assert len(run.find("request", decision="deny", reason="own-credential")) == refused


@pytest.mark.only_as("user")
@pytest.mark.parametrize("exclusive", [False, True])
def test_an_exclusive_host_sets_no_cookie_and_none_offers_another_service(
        postern, world, exclusive):
    headers = {"set-cookie": "a=1", "alt-svc": 'h3=":443"'}
    world.origin("api.test", {"/": lambda exchange: exchange.reply(headers=headers)})
    run = postern.run(policy(postern, to=["api.test"], exclusive=exclusive),
                      "curl -sSfi https://api.test/", env=ENV)
    assert run.status == 0 and "alt-svc" not in run.stdout
    assert ("set-cookie" in run.stdout) != exclusive


@pytest.mark.only_as("user")
@pytest.mark.parametrize("env", [{}, {"TOKEN": ""}, {"TOKEN": f"{VALUE}\r\nX: y"}],
                         ids=["unset", "empty", "two-lines"])
def test_an_unusable_secret_stops_the_run(postern, env):
    run = postern.run(FLAGS, "echo ran", env=env)
    assert (run.status, run.stdout) == (125, "")
    assert "TOKEN" in run.stderr and VALUE not in run.stderr


# Prints the name of each needle that is anywhere it can read. The needles come reversed, and it
# skips its own process, so that it does not find itself.
SEARCH = r"""
import contextlib, glob, json, os, re, sys
needles = {name: text.encode()[::-1] for name, text in json.loads(sys.argv[1]).items()}

def search(data):
    for name, needle in needles.items():
        if needle in data:
            print(name)

def search_file(path):
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) < 1 << 20:
            search(open(path, "rb").read())

def search_memory(process):
    with contextlib.suppress(OSError), open(process + "/mem", "rb", 0) as memory:
        for low, high in re.findall(r"(?m)^(\w+)-(\w+) rw", open(process + "/maps").read()):
            memory.seek(int(low, 16))
            search(memory.read(min(int(high, 16) - int(low, 16), 1 << 24)))

search(repr(os.environ).encode())
for process in set(glob.glob("/proc/[0-9]*")) - {f"/proc/{os.getpid()}"}:
    for path in [process + "/environ", process + "/cmdline", *glob.glob(process + "/fd/*")]:
        search_file(path)
    search_memory(process)
for top in sys.argv[2:]:
    for folder, _, names in os.walk(top):
        for name in names:
            search_file(os.path.join(folder, name))
"""


def test_a_search_of_the_sandbox_finds_neither_secrets_nor_the_ca_key(postern, world):
    origin = world.origin("api.test")
    assert postern("ca", "init", "ca").status == 0
    [key] = [text for path in (postern.home / "ca").iterdir()
             if "PRIVATE KEY" in (text := path.read_text())]
    source = postern.write("token", "file-8d21b6e0c47a93f5", 0o600)
    postern.write("decoy", "decoy-70c3e1")
    needles = {"variable": VALUE, "file": source.read_text(), "key": key.splitlines()[1],
               "decoy": "decoy-70c3e1"}
    search = ["sh", "-c", f'{BEARER} -m 5 https://api.test/ >&2; "$@"', "sh", *lab.python(
        SEARCH, json.dumps({name: text[::-1] for name, text in needles.items()}),
        seal.scratch(), "/run", "/etc/ssl", "/dev/shm")]
    env = ENV | {"COPY": f"Bearer {VALUE}"}
    flags = policy(postern, to=["api.test"], **{"from": f"file:{source}"})
    assert set(postern.direct(search, env=env).stdout.split()) == set(needles)
    run = postern.run(flags + ["--secret", "OTHER=api.test", "--ca", "ca"], search,
                      env={"OTHER": VALUE, "COPY": env["COPY"]})
    assert set(run.stdout.split()) == {"decoy"}
    assert origin.requests[-1].headers["Authorization"] == f"Bearer {needles['file']}"


def test_the_key_of_a_runs_own_ca_is_not_among_its_files(postern):
    run = postern.run(FLAGS, "env; find /run -type f -exec cat {} +; cat $SSL_CERT_FILE", env=ENV)
    assert "BEGIN CERTIFICATE" in run.stdout and "PRIVATE KEY" not in run.stdout


@pytest.mark.only_as("user")
def test_a_cleared_environment_keeps_the_placeholder_and_the_trust(postern, world):
    origin = world.origin("api.test")
    run = postern.run(f"{FLAGS} --clear-env --env KEPT", f"env; {BEARER} https://api.test/",
                      env=ENV | {"KEPT": "yes", "DROPPED": "yes"})
    assert "KEPT=yes" in run.stdout and "DROPPED" not in run.stdout
    assert origin.requests[0].headers["Authorization"] == f"Bearer {VALUE}"


@pytest.mark.only_as("user")
@pytest.mark.parametrize("count, reason", [(16, "rule"), (17, "limit")])
def test_the_number_of_placeholders_in_a_request(postern, world, count, reason):
    origin = world.origin("api.test")
    run = postern.run(FLAGS, f'curl -sS -H "X-Api-Key: {"$TOKEN" * count}" https://api.test/',
                      env=ENV)
    assert run.one("request")["reason"] == reason
    assert [asked.headers["X-Api-Key"] for asked in origin.requests] == (
        [VALUE * count] if reason == "rule" else [])
