"""PUSH rules, with git against git-http-backend."""

import gzip
import json
import re
import subprocess

import pytest

from lab import seal, services
from lab.talk import request, start_tls, statuses, talk

pytestmark = pytest.mark.only_as("user")

VALUE = "real-7b03e5a9c1d4f268"
GIT = {f"GIT_{who}_{what}": "lab@lab.test" for who in ("AUTHOR", "COMMITTER")
       for what in ("NAME", "EMAIL")}
LARGE = "head -c 40M /dev/zero >large && git -c core.compression=0 add large"


@pytest.fixture(scope="module")
def server(module_world):
    users = seal.directory("users") / "users"
    users.write_text(f"git:{{PLAIN}}{VALUE}\n")
    return services.git_http(module_world, "git.test", directives=f"""
        client_max_body_size 0; limit_except GET {{ auth_basic git; auth_basic_user_file {users}; }}
    """)


class Remote:
    def __init__(self, server, postern, name):
        self.server, self.postern, self.name = server, postern, name
        self.path = services.git_repository(server.root / "acme" / f"{name}.git")
        self.url = f"https://git.test/acme/{name}"
        self.git("branch", "agent/old")
        self.before = self.refs()

    def git(self, *words):
        return subprocess.check_output(["git", "-C", self.path, *words], text=True)

    def refs(self):
        return dict(line.split()[::-1] for line in self.git("show-ref").splitlines())

    def pushes(self):
        return [line for line in self.server.served()
                if f"POST /acme/{self.name}" in line and "receive-pack" in line]

    def run(self, conditions, script, flags=None, clone=""):
        """Clones, commits, and runs the script."""
        if flags is None:
            flags = f"--preset github@https://git.test --allow 'PUSH {self.url} {conditions}'"
        url = self.url.replace("//", "//git:$TOKEN@")
        return self.postern.run(
            f"{flags} --secret TOKEN=git.test",
            f"rm -rf w && git clone -q {clone} {url}.git w && cd w && "
            f"git commit -qm next --allow-empty && {script}", env=GIT | {"TOKEN": VALUE})


@pytest.fixture
def remote(server, postern):
    return Remote(server, postern, f"app{len(list(server.root.glob('acme/*')))}")


def test_an_allowed_branch_is_pushed_with_or_without_dot_git(remote):
    bare = remote.url.replace("//", "//git:$TOKEN@")
    run = remote.run("ref=agent/**",
                     f"git push origin HEAD:agent/é && git push {bare} HEAD:agent/b")
    assert run.status == 0
    assert set(remote.refs()) - set(remote.before) == {"refs/heads/agent/é", "refs/heads/agent/b"}
    assert run.find("request", ref="refs/heads/agent/é", api="git", secret="TOKEN")


def test_the_rule_alone_allows_a_push_and_no_fetch(remote, postern):
    url = remote.url.replace("//", "//git:$TOKEN@")
    run = postern.run(
        f"--allow 'PUSH {remote.url} ref=new' --secret TOKEN=git.test",
        f"git init -q && git commit -qm a --allow-empty && git push {url} HEAD:refs/heads/new && "
        f"! git ls-remote {url}", env=GIT | {"TOKEN": VALUE})
    assert run.status == 0 and "refs/heads/new" in remote.refs()


@pytest.mark.parametrize("push, denied", [
    ("HEAD:main", "main"),
    ("--atomic HEAD:agent/a HEAD:main", "main"),
    ("HEAD:agent/a HEAD:refs/tags/agent/v1", "refs/tags/agent/v1"),
    (":agent/old", "agent/old delete=true"),
    ("--mirror", "main"),
])
def test_git_shows_the_denied_ref_and_the_origin_gets_nothing(remote, push, denied):
    run = remote.run("ref=agent/**", f"git push origin {push}")
    assert run.status == 1 and "! [remote rejected]" in run.stderr
    assert f"(postern: no rule allows it; to allow it, add --allow 'PUSH {remote.url} " \
        f"ref={denied}')" in run.stderr
    assert remote.refs() == remote.before and not remote.pushes()
    assert [record for record in run.find("request", decision="deny", reason="no-rule")
            if record["ref"].endswith(denied.split()[0])]


@pytest.mark.parametrize("version", ["HTTP/1.1", "HTTP/2"])
def test_a_pack_larger_than_the_memory_limit_is_streamed_or_refused(remote, postern, version):
    policy = postern.write("p.json", json.dumps({
        "presets": "github@https://git.test", "allow": f"PUSH {remote.url} ref=agent/**",
        "limits": {"memory": "16MiB"}}))
    push = f"git -c http.version={version} -c core.compression=0 push origin"
    run = remote.run("", f"{LARGE} && git commit -qm large && ! {push} HEAD:main && "
                     f"{push} HEAD:agent/large", flags=f"--policy {policy}")
    assert run.status == 0 and "! [remote rejected] HEAD -> main (postern: " in run.stderr
    assert set(remote.refs().items()) - set(remote.before.items()) == {
        ("refs/heads/agent/large", remote.git("rev-parse", "agent/large").strip())}
    assert max(record["bytes_out"] for record in run.find("response")) > 40 << 20


def test_a_shallow_clone_pushes_and_deletes(remote):
    run = remote.run("ref=agent/** delete=true", "git push origin HEAD:agent/a :agent/old",
                     clone="--depth 1")
    assert run.status == 0 and set(remote.refs()) == {"refs/heads/main", "refs/heads/agent/a"}
    assert run.find("request", ref="refs/heads/agent/old", delete=True, decision="allow")


@pytest.mark.parametrize("conditions", ["ref=refs/** delete=true", "ref=**"])
def test_a_mirror_push_of_many_refs(remote, conditions):
    run = remote.run(conditions, "seq 1000 | sed 's|.*|create refs/tags/t& HEAD|' | "
                     "git update-ref --stdin && git push --mirror")
    logged = [record for record in run.find("request") if "ref" in record]
    if conditions == "ref=**":
        assert run.stderr.count("[remote rejected]") > 1000 and remote.refs() == remote.before
        assert len(logged) == 16
    else:
        assert run.status == 0 and {record["ref"] for record in logged} >= set(remote.refs())


def test_a_signed_push_is_judged_by_its_certificate(remote):
    remote.git("config", "receive.certNonceSeed", "seed")
    push = "git -c gpg.format=ssh -c user.signingKey=../key push --signed -o a origin"
    remote.git("config", "receive.advertisePushOptions", "true")
    run = remote.run("ref=agent/**", "ssh-keygen -qt ed25519 -N '' -f ../key && "
                     f"! {push} HEAD:main && {push} HEAD:agent/a")
    assert run.status == 0 and "! [remote rejected] HEAD -> main (postern: " in run.stderr
    assert set(remote.refs()) - set(remote.before) == {"refs/heads/agent/a"}


def test_a_deny_rule_protects_a_branch_on_an_open_host(remote):
    run = remote.run("", "! git push origin HEAD:main && git push origin HEAD:other",
                     flags=f"--allow git.test --deny 'PUSH {remote.url} ref=main'")
    assert run.status == 0 and "(postern: the deny rule 'PUSH " in run.stderr
    assert remote.refs()["refs/heads/main"] == remote.before["refs/heads/main"]


def test_a_compressed_push_is_read_and_forwarded_as_it_came(postern, world):
    origin = world.origin("other.test")

    def push(ref, last):
        line = f"{'0' * 40} {'1' * 40} refs/heads/{ref}\0".encode()
        body = gzip.compress(b"%04x%s0000PACK" % (len(line) + 4, line), mtime=0)
        return request("other.test", "/a/git-receive-pack", "POST", last=last, headers=(
            f"Content-Encoding: gzip\r\nContent-Length: {len(body)}\r\n")) + body

    run = postern.run("--allow 'PUSH other.test/a ref=good'", talk(
        "other.test", 443, start_tls("other.test"), push("main", False), push("good", True)))
    assert statuses(run) == [403, 200]
    assert [push("good", True).endswith(each.body) for each in origin.requests] == [True]


def test_learn_and_replay_know_refs(remote, postern):
    run = remote.run("", "git push origin HEAD:agent/a HEAD:agent/b", flags="--audit")
    learnt = postern("learn", run.log)
    assert f"PUSH {remote.url} ref=agent/a" in learnt.stdout
    assert f"PUSH {remote.url} ref=agent/b" in learnt.stdout and "receive-pack" not in learnt.stdout
    flags = ["--preset", "github@https://git.test", "--allow", f"PUSH {remote.url} ref=agent/a"]
    replay = json.loads(postern("replay", "--json", *flags, run.log).stdout)
    assert [row["destination"] for row in replay["denied"]] == [
        f"POST {remote.url}.git/git-receive-pack ref=agent/b"]
    for ref, status in ("agent/a", 0), ("agent/a,agent/b", 1), ("agent/*", 2):
        assert postern("explain", *flags, "PUSH", remote.url, f"ref={ref}").status == status
    assert "add ref=NAME" in postern("explain", *flags, "PUSH", remote.url).stderr


def test_learn_proposes_1000_refs_and_report_counts_each(postern, world):
    world.origin("other.test")
    lines = [f"{'0' * 40} {'1' * 40} refs/tags/t{number}" for number in range(1002)]
    postern.write("push", "".join(f"{len(line) + 4:04x}{line}" for line in lines) + "0000")
    run = postern.run("--audit --inspect",
                      "curl -sS --data-binary @push https://other.test/a/git-receive-pack")
    learnt = postern("learn", run.log).stdout
    assert learnt.count("PUSH https://other.test/a ref=") == 1000 and "2 uses of a ref" in learnt
    times = re.findall(r"ref=\S+ +no-rule +(\d+) ", postern("report", run.log).stdout)
    assert len(times) > 1 and set(times) == {"1"}
