"""A browser, a musl binary, ssh with an agent, a full-screen program, a burst of connections."""

import subprocess

import pytest

import lab
from lab import services

MUSL_CLIENT = r"""
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int count, char **words)
{
    struct addrinfo *found;
    char reply[5];
    int status = getaddrinfo(words[1], "7000", &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                             &found);
    if (status)
        return puts(status == EAI_NONAME ? "no such name" : gai_strerror(status)) < 0;
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    return connect(fd, found->ai_addr, found->ai_addrlen) || write(fd, "musl\n", 5) != 5 ||
           recv(fd, reply, 5, MSG_WAITALL) != 5 || write(1, reply, 5) != 5;
}
"""

# Every connection is begun before any is used, and none is closed until all have been answered.
BURST = """
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
address = socket.gethostbyname("example.test"), 80
links = [socket.socket() for _ in range(2000)]
for link in links:
    link.setblocking(False)
    link.connect_ex(address)
for number, link in enumerate(links):
    link.settimeout(30)
    link.sendall(b"GET /%d HTTP/1.1\\r\\nHost: example.test\\r\\n\\r\\n" % number)
print(sum(link.recv(4096).endswith(b"\\n/%d" % number) for number, link in enumerate(links)))
"""

FULL_SCREEN = """
import curses, socket
def main(screen):
    screen.addstr(0, 0, "editing")
    screen.refresh()
    try:
        socket.gethostbyname("unlisted.test")
    except OSError:
        screen.addstr(1, 0, "offline")
    while screen.getkey() != "q":
        screen.addstr(2, 0, "typed")
curses.wrapper(main)
input()
"""


@pytest.mark.only_as("user")
def test_chromium_inside_loads_an_allowed_site_and_no_other(postern, world):
    other = world.origin("unlisted.test")
    site = services.nginx(world, "example.test")
    (site.root / "index.html").write_text(
        '<script src="/app.js"></script><img src="https://unlisted.test/pixel">')
    (site.root / "app.js").write_text("document.write(6 * 7, ' drawn')")
    store = "sql:$HOME/.pki/nssdb"
    run = postern.run("--allow example.test", (
        f"mkdir -p .pki/nssdb && certutil -d {store} -N --empty-password && "
        f"certutil -d {store} -A -t C,, -n lab -i {world.ca.path} && chromium --headless "
        "--disable-gpu --no-first-run --disable-background-networking --dump-dom "
        "https://example.test/"))
    assert "42 drawn" in run.stdout
    assert run.find("connect", host="example.test", proto="tls", decision="allow", inspected=None)
    assert run.find("dns", host="unlisted.test", decision="deny") and other.connections == []


def test_a_musl_binary(postern, world, tmp_path):
    client = tmp_path / "client"
    subprocess.run(["musl-gcc", "-static", "-xc", "-o", client, "-"], input=MUSL_CLIENT, text=True,
                   check=True)
    world.serve("example.test unlisted.test", 7000)
    world.serve("six.test", 7000, at=lab.PUBLIC6)
    run = postern.run("--allow example.test:7000 --allow six.test:7000",
                      f"for name in example six unlisted; do {client} $name.test; done")
    assert run.stdout == "musl\nmusl\nno such name\n"


def test_git_over_ssh_with_the_systems_settings_and_an_agent(postern, world, tmp_path):
    server = services.sshd(world, "git.test")
    lab.give_to_user(services.git_repository(tmp_path / "app.git"))
    world.write_etc("ssh/ssh_known_hosts", server.known_hosts)
    world.write_etc("ssh/ssh_config.d/lab.conf",
                    f"Host forge\n  HostName git.test\n  User {lab.USER}\n  BatchMode yes\n")
    env = {"SSH_AUTH_SOCK": postern.home / "agent"}
    postern.spawn("exec ssh-agent -Da $SSH_AUTH_SOCK", env=env).wait_for_output("Agent pid")
    assert postern.direct("ssh-add -", input=server.key, env=env).status == 0
    clone = f"git clone -q forge:{tmp_path}/app.git && cat app/README"
    assert "Permission denied" in postern.run("--allow git.test:22", clone, env=env).stderr
    run = postern.run(f"--allow git.test:22 --socket {env['SSH_AUTH_SOCK']}", clone, env=env)
    assert run.stdout == "hello from git\n"


@pytest.mark.only_as("user")
def test_a_hint_waits_until_a_full_screen_program_has_left_the_screen(postern):
    def tmux(*words):
        return postern.direct(["tmux", "-S", "tmux", *words]).stdout

    def screen_with(text):
        return lab.wait_until(lambda: text in (seen := tmux("capture-pane", "-p")) and seen, text)

    postern.spawn(["tmux", "-S", "tmux", "-D"], env={"SHELL": "/bin/sh"})
    lab.wait_until((postern.home / "tmux").exists, "tmux's socket")
    tmux("new-session", "-d", "-x200", postern.binary, "run", "--", *lab.python(FULL_SCREEN))
    screen_with("offline")
    tmux("send-keys", "x")
    assert screen_with("typed").split() == ["editing", "offline", "typed"]
    tmux("send-keys", "q")
    screen_with("--allow unlisted.test")
    tmux("send-keys", "Enter")


@pytest.mark.parametrize("rule", ["tcp://example.test:80", "example.test"], ids=["tunnel", "http"])
def test_two_thousand_connections_at_once(postern, world, rule):
    services.nginx(world, "example.test", "return 200 $uri;")
    usual_limit = ["prlimit", "--nofile=1024:"]
    log = postern.home / "log"
    run = postern.direct([*usual_limit, postern.binary, "run", "--allow", rule, "--log", log, "--",
                          *lab.python(BURST)], log=log)
    assert (run.stdout, run.stderr) == ("2000\n", "")
    assert len(run.find("connect", decision="allow", error=None)) == len(run.find("close")) == 2000
