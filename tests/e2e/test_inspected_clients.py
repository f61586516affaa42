"""Clients trust an inspected host with no set-up, and keep the roots that they had."""

import hashlib
import json
import re
import zipfile

import pytest

import lab
from lab import services
from lab.packages import add_npm_package, add_wheel, archive, put

URL = "https://packages.test"


def publish_for_go(root):
    stem = "go/example.test/greeting/@v/v1.0.0"
    put(root, f"{stem}.info", '{"Version": "v1.0.0"}')
    put(root, f"{stem}.mod", "module example.test/greeting\n")
    with zipfile.ZipFile(root / f"{stem}.zip", "w") as module:
        module.writestr("example.test/greeting@v1.0.0/hello", "hello\n")


def publish_for_cargo(root, index):
    crate = archive({"greeting-1.0.0/Cargo.toml": '[package]\nname="greeting"\nversion="1.0.0"\n',
                     "greeting-1.0.0/src/lib.rs": "hello\n"})
    put(root, "crates/greeting/1.0.0/download", crate)
    services.git_repository(index, {
        "config.json": json.dumps({"dl": f"{URL}/crates"}),
        "gr/ee/greeting": json.dumps({"name": "greeting", "vers": "1.0.0", "deps": [],
                                      "features": {}, "cksum": hashlib.sha256(crate).hexdigest()})})


def publish_for_apt(root):
    package = b"hello\n"
    put(root, "apt/greeting.deb", package)
    put(root, "apt/Packages", "Package: greeting\nVersion: 1.0\nArchitecture: all\n"
        f"Filename: ./greeting.deb\nSize: {len(package)}\n"
        f"SHA256: {hashlib.sha256(package).hexdigest()}\n")


@pytest.fixture(scope="module")
def registry(module_world):
    root = services.nginx(
        module_world, "packages.test", "location /npm/ { try_files $uri.json $uri =404; }").root
    git = services.git_http(module_world, "git.packages.test").root
    put(root, "hello", "hello\n")
    put(root, "hello.html", "<p>hello</p>")
    services.git_repository(git / "app.git", {"hello": "hello\n"})
    add_wheel(root, "greeting", "1.0")
    add_npm_package(root / "npm", f"{URL}/npm", "greeting", "1.0.0")
    publish_for_go(root)
    publish_for_cargo(root, git / "index.git")
    publish_for_apt(root)


JAVA = f"""import java.net.http.*;
class Fetch {{ public static void main(String[] words) throws Exception {{
    var request = HttpRequest.newBuilder(java.net.URI.create("{URL}/hello")).build();
    System.out.print(
        HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
}} }}"""

APT = "apt-get -qq -o Dir::Etc=$PWD -o Dir::State=$PWD -o Dir::Cache=$PWD"

# Each prints "hello".
CLIENTS = {
    "curl": f"curl -sS {URL}/hello",
    "wget": f"wget -nv -O- {URL}/hello",
    "git": "git clone -q https://git.packages.test/app.git && cat app/hello",
    "pip": f"pip -q download --isolated -i {URL}/simple greeting && ls greeting* >&2 && echo hello",
    "requests": lab.python(f"import requests; print(requests.get('{URL}/hello').text, end='')"),
    "urllib": lab.python(
        f"import urllib.request as r; print(r.urlopen('{URL}/hello').read().decode(), end='')"),
    "node": ["node", "-e",
             f"fetch('{URL}/hello').then(r => r.text()).then(text => process.stdout.write(text))"],
    "npm": f"npm install --prefix . --registry {URL}/npm/ --globalconfig /dev/null --no-audit "
           "--no-update-notifier --fetch-retries 0 greeting >&2 && "
           "grep -q 1.0.0 node_modules/greeting/index.js && echo hello",
    "go": f"GOPROXY={URL}/go GOSUMDB=off GOFLAGS=-modcacherw go mod download "
          "example.test/greeting@v1.0.0 && cat go/pkg/mod/example.test/*/hello",
    "cargo": "cargo new -q --vcs none app && cd app && "
             "echo 'greeting = {version = \"1\", registry = \"lab\"}' >>Cargo.toml && "
             "CARGO_REGISTRIES_LAB_INDEX=https://git.packages.test/index.git cargo vendor -q >&2 &&"
             " cat vendor/greeting/src/lib.rs",
    "apt": f"echo 'deb [trusted=yes] {URL}/apt ./' >sources.list && mkdir -p lists/partial && "
           f"{APT} update && {APT} download greeting && cat greeting*.deb",
    "java": f"echo '{JAVA}' >Fetch.java && java -Xshare:auto -XX:TieredStopAtLevel=1 Fetch.java",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_works_on_an_inspected_host(postern, registry, client):
    run = postern.run("--allow 'GET packages.test' --allow 'GET,POST git.packages.test'",
                      CLIENTS[client])
    assert (run.status, run.stdout) == (0, "hello\n")
    assert run.find("request", proto="tls", decision="allow")
    assert not run.find("connect", inspected=None)


@pytest.mark.only_as("user")
@pytest.mark.parametrize("client", ["curl", "wget", "git", "requests", "go"])
def test_a_client_still_trusts_a_tunnelled_host(postern, registry, client):
    run = postern.run("--allow .packages.test --allow 'GET inspected.test'", CLIENTS[client])
    assert run.stdout == "hello\n"
    assert not run.find("request")


@pytest.mark.only_as("user")
@pytest.mark.parametrize("client, variable", [
    ("curl", "CURL_CA_BUNDLE"), ("urllib", "SSL_CERT_FILE"), ("requests", "REQUESTS_CA_BUNDLE"),
    ("node", "NODE_EXTRA_CA_CERTS"),
])
def test_roots_named_by_a_variable_are_kept(postern, world, client, variable):
    world.origin("packages.test", {"/hello": b"hello\n"},
                 tls=world.private_ca.context("packages.test"))
    run = postern.run("--allow packages.test --allow 'GET inspected.test'", CLIENTS[client],
                      env={variable: world.private_ca.path})
    assert run.stdout == "hello\n"


@pytest.mark.only_as("user")
def test_the_manuals_recipe_for_chromium(postern, registry):
    manual = (lab.REPOSITORY / "docs/inspection.md").read_text()
    postern.write("browse", re.search(r"### Chromium.*?```sh\n(.*?)```", manual, re.S)[1], 0o755)
    run = postern.run("--allow 'GET packages.test'", (
        f"./browse --headless --disable-gpu --disable-background-networking --dump-dom "
        f"{URL}/hello.html"))
    assert "<p>hello</p>" in run.stdout
    assert run.find("request", path="/hello.html", decision="allow")
