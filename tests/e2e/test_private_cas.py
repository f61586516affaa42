"""One host is inspected, and another is tunnelled to an origin whose CA only the client knows."""

import pytest

from lab import services

pytestmark = pytest.mark.only_as("user")

ALLOW = ["--allow", "https://inspected.test/**", "--allow", "private.test",
         "--deny", "DELETE https://inspected.test/**"]


@pytest.fixture(scope="module")
def private_ca(module_world):
    for host, ca in ("inspected.test", module_world.ca), ("private.test", module_world.private_ca):
        root = services.git_http(
            module_world, host, "app.git", directives="location /simple/ { }", ca=ca).root
        services.add_wheel(root, "greeting")
    return module_world.private_ca.path


GIT = "git ls-remote https://{host}/app.git"
PIP = "pip -q --disable-pip-version-check download --retries 0 -i https://{host}/simple greeting"
CURL = "curl -fsS https://{host}/simple/"


@pytest.mark.parametrize("setup, env, client", [
    ("git config --global http.sslCAInfo {ca}", {}, GIT),
    ("mkdir -p .config/git; cp {ca} 'my ca.pem'; printf '[http \"https://private.test/\"]\\r\\n"
     "\\tSSLCAINFO=\"~/my ca.pem\" ; ours\\r\\n' >.config/git/config", {}, GIT),
    ("git init -q . && git config http.https://private.test/.sslCAInfo {ca}", {}, GIT),
    ("true", {}, GIT.replace("git", "git -c http.https://private.test/.sslCAInfo={ca}", 1)),
    ("mkdir -p .config/pip; printf '[global]\\ncert = {ca}\\n' >.config/pip/pip.conf", {}, PIP),
    ("mkdir certs; cp {ca} certs; openssl rehash certs", {"SSL_CERT_DIR": "certs"}, CURL),
], ids=["git", "git-by-hand", "git-repository", "git-flag", "pip", "SSL_CERT_DIR"])
def test_the_clients_own_setting_still_works(postern, private_ca, setup, env, client):
    private, inspected = (
        client.format(host=host, ca=private_ca) for host in ("private.test", "inspected.test"))
    assert postern.direct(setup.format(ca=private_ca)).status == 0
    assert postern.run(ALLOW, f"{private} && {inspected}", env=env).status == 0
    run = postern.processes[-1]
    assert run.find("request", host="inspected.test")
    assert not run.find("request", host="private.test")


def test_a_clients_setting_is_not_trusted_for_inspected_origins(postern, private_ca):
    postern.direct(f"git config --global http.sslCAInfo {private_ca}")
    run = postern.run("--allow private.test --inspect", GIT.format(host="private.test"))
    assert run.status != 0 and "502" in run.stderr


def test_a_repository_adds_nothing_to_the_bundle(postern, private_ca):
    postern.direct(f"git init -q . && git config http.sslCAInfo {private_ca}")
    assert postern.run(ALLOW, CURL.format(host="private.test")).status == 60


def test_a_git_from_elsewhere_is_told_of_the_bundle(postern):
    postern.direct("mkdir bin && printf '#!/bin/sh\\ntouch ran\\n' >bin/git && chmod +x bin/git")
    run = postern.run(ALLOW, "echo $GIT_SSL_CAINFO", env={"PATH": f"{postern.home}/bin:/usr/bin"})
    assert run.stdout == "/run/postern/ca-bundle.pem\n" and not (postern.home / "ran").exists()
