"""Unmodified clients reach what is allowed, with no proxy variables and no certificate set-up."""

import pytest

import lab
from lab import services

FETCHERS = {
    "curl": "curl -sS https://example.test/",
    "curl-http": "curl -sS http://example.test/",
    "curl-tls1.2": "curl -sS --tls-max 1.2 https://example.test/",
    "python": lab.python("import urllib.request as r;"
                         "print(r.urlopen('https://example.test/').read().decode(), end='')"),
    "node": ["node", "--use-openssl-ca", "-e",
             "fetch('https://example.test/').then(r => r.text())"
             ".then(text => process.stdout.write(text))"],
    "static-binary": "ldd /bin/busybox >&2 || busybox wget -qO- http://example.test/",
}


@pytest.fixture(scope="module")
def database(module_world):
    return services.postgres(module_world, "db.test", at=lab.INTERNAL)


@pytest.mark.parametrize("client", FETCHERS)
def test_a_fetch(postern, world, client):
    origin = world.origin("example.test")
    run = postern.run("--allow example.test", FETCHERS[client])
    assert (run.status, run.stdout) == (0, origin.greeting)
    assert run.find(host="example.test", addr=origin.address, decision="allow", rule="example.test")
    assert not run.find(decision="deny") and not run.find(inspected=True)


def test_http2_passes_through_a_tunnel(postern, world):
    server = services.nginx(world, "example.test")
    run = postern.run("--allow example.test", "curl -sS -o /dev/null https://example.test/")
    assert run.status == 0
    assert lab.wait_until(server.served) == ["200 HTTP/2.0 GET /"]


def test_pip_download(postern, world):
    services.pip_index(world, "pypi.test")
    run = postern.run("--allow pypi.test",
                      "pip download --isolated -i https://pypi.test/simple greeting")
    assert run.status == 0
    assert (postern.home / "greeting-1.0-py3-none-any.whl").stat().st_uid == postern.uid


def test_git_over_https(postern, world):
    services.git_http(world, "git.test", "app.git")
    run = postern.run("--allow git.test", "git clone -q https://git.test/app.git && cat app/README")
    assert run.stdout == "hello from git\n"


def test_git_over_ssh(postern, world, tmp_path):
    server = services.sshd(world, "git.test")
    lab.give_to_user(services.git_repository(tmp_path / "app.git"))
    postern.write("key", server.key, 0o600)
    postern.write("known_hosts", server.known_hosts)
    run = postern.run(
        "--allow git.test:22", f"git clone -q {lab.USER}@git.test:{tmp_path}/app.git && cat app/*",
        env={"GIT_SSH_COMMAND": "ssh -i key -o UserKnownHostsFile=known_hosts"})
    assert run.stdout == "hello from git\n"
    assert run.one("connect", host="git.test", port=22, proto="tcp", decision="allow")


@pytest.mark.parametrize("sslmode", ["disable", "require"])
def test_psql(postern, database, sslmode):
    run = postern.run(
        "--allow db.test:5432 --internal db.test=10.77.0.0/24",
        ["psql", f"host=db.test user=postgres sslmode={sslmode}", "-Atc", "select 6 * 7"])
    assert run.stdout == "42\n"
    assert run.one("connect", port=5432, addr=database.address, decision="allow")
