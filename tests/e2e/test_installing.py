"""`make install`, and what it installs in the hands of the programs that it is for."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import lab

pytestmark = pytest.mark.only_as("user")


def make(target, root, prefix="/usr"):
    build = Path(os.environ.get("POSTERN", lab.REPOSITORY / "build/postern")).resolve().parent
    return subprocess.run(
        ["make", "--assume-old=all", target, f"BUILD={build}", f"DESTDIR={root}",
         f"PREFIX={prefix}"], cwd=lab.REPOSITORY, check=True, text=True, stdout=subprocess.PIPE)


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def installed():
    root = lab.directory("installed")
    make("install", root)
    return root / "usr"


def test_all_goes_under_the_prefix_and_comes_out_again(tmp_path):
    root = tmp_path / "with space"
    make("install", root, "/opt/p")
    assert all(name.startswith("opt/p/") for name in files(root))
    assert os.access(root / "opt/p/libexec/cni/postern-cni", os.X_OK)
    unit = (root / "opt/p/lib/systemd/system/postern.service").read_text()
    assert "=/opt/p/bin/postern serve --policy /opt/p/etc/postern/policy.yaml" in unit
    assert " /opt/p/bin/postern " in (root / "opt/p/share/postern/apparmor/postern").read_text()
    make("uninstall", root, "/opt/p")
    assert files(root) == set()


def fetch_with(postern, program):
    return postern.direct([program, "run", "--allow", "example.test", "--",
                           "curl", "-sS", "https://example.test/"])


def test_a_link_to_the_installed_program_finds_the_others(postern, world, installed):
    origin = world.origin("example.test")
    (postern.home / "link").symlink_to(installed / "bin/postern")
    assert fetch_with(postern, postern.home / "link").stdout == origin.greeting


@pytest.mark.parametrize("missing", ["postern-monitor", "postern-proxy"])
def test_a_missing_program_is_named_and_nothing_runs(postern, installed, missing):
    copy = shutil.copytree(installed / "bin", postern.home / "copy",
                           ignore=shutil.ignore_patterns(missing))
    run = postern.direct([copy / "postern", "run", "--", "echo", "started"])
    assert run.status == 125 and run.stdout == ""
    assert missing in run.stderr and "install it beside postern" in run.stderr


def test_only_certificates_need_the_module_and_a_missing_one_is_named(postern, installed):
    copy = shutil.copytree(installed / "bin", postern.home / "copy",
                           ignore=shutil.ignore_patterns("postern-certs.so")) / "postern"
    assert postern.direct([copy, "run", "--", "echo", "started"]).stdout == "started\n"
    for words, status in ((["run", "--inspect", "--", "echo", "started"], 125),
                          (["ca", "init", "ca"], 1), (["serve", "--control", "socket"], 1),
                          (["doctor"], 1)):
        done = postern.direct([copy, *words])
        assert done.status == status and "started" not in done.stdout
        assert re.search("postern-certs.so.*install it beside postern", done.stdout + done.stderr)


def test_a_module_of_another_version_is_refused(postern, installed):
    copy = shutil.copytree(installed / "bin", postern.home / "copy")
    version = postern("--version").stdout.split()[1]
    other = re.sub(r"\d", "9", version)
    module = copy / "postern-certs.so"
    module.write_bytes(module.read_bytes().replace(f"{version}\0".encode(), f"{other}\0".encode()))
    run = postern.direct([copy / "postern", "run", "--inspect", "--", "echo", "started"])
    assert (run.status, run.stdout) == (125, "")
    assert f"is version {other}, but postern is {version}; install both again" in run.stderr


def test_overwriting_the_module_does_not_change_a_running_supervisor(postern, world, installed):
    origin = world.origin("example.test")
    copy = shutil.copytree(installed / "bin", postern.home / "copy")
    module = postern.own(copy / "postern-certs.so")
    postern.binary = copy / "postern"
    run = postern.run("--allow example.test --inspect",
                      f"echo damaged > {module} && curl -sS https://example.test/")
    assert module.read_text() == "damaged\n"
    assert run.status == 0 and run.stdout == origin.greeting


def test_a_daemon_outlives_an_upgrade_of_its_programs(postern, world, installed):
    origin = world.origin("example.test")
    copy = shutil.copytree(installed / "bin", postern.home / "copy")
    postern.binary = copy / "postern"
    daemon = postern.serve("--allow example.test")
    for program in copy.iterdir():
        program.unlink()
    fetch = f"curl -sS -x {daemon.proxy} https://example.test/"
    assert postern.direct(fetch).stdout == origin.greeting


def test_the_container_image_has_each_installed_program(installed):
    recipe = (lab.REPOSITORY / "packaging/kubernetes/Containerfile").read_text()
    copied = re.search(r"COPY --from=build (.*) /usr/bin/\n", recipe)[1].split()
    assert {Path(path).name for path in copied} == files(installed / "bin")


def test_an_edited_policy_is_neither_replaced_nor_removed(tmp_path):
    make("install", tmp_path)
    (tmp_path / "etc/postern/policy.yaml").write_text("allow: [mine.test]\n")
    make("install", tmp_path)
    assert "Kept" in make("uninstall", tmp_path).stdout
    assert files(tmp_path) == {"etc/postern/policy.yaml"}
    assert "mine.test" in (tmp_path / "etc/postern/policy.yaml").read_text()


@pytest.mark.parametrize("name", [
    "share/postern/example-policy.yaml", "../etc/postern/policy.yaml"])
def test_the_policies_have_no_warnings(postern, installed, name):
    assert postern("check", "--strict", "--policy", installed / name).status == 0


def test_the_installed_manuals_links_lead_somewhere(installed):
    links = [page.parent / path for page in (installed / "share/doc/postern").rglob("*.md")
             for path in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


def test_man_shows_every_word_of_each_commands_help(postern, installed):
    def man(page):
        shown = postern.direct(["man", "--warnings", "-M", installed / "share/man", page])
        assert (shown.status, shown.stderr) == (0, "")
        return shown.stdout

    names = re.findall(r"postern-(\w+)\(1\)", man("postern"))
    assert names == re.findall(r"(?m)^  (\w+)  +\w", postern("--help").stdout)
    for name in names:
        words = {word for word in postern(name, "--help").stdout.split() if word[-1] != ":"}
        assert words - set(man(f"postern-{name}").split()) <= {"..."}


SHELLS = {
    "bash": ("bash --norc", "export BASH_COMPLETION_USER_DIR={}/bash-completion; "
                            ". /usr/share/bash-completion/bash_completion"),
    "zsh": ("zsh -f", "bindkey -e; fpath+=({}/zsh/site-functions); autoload compinit; compinit -u"),
    "fish": ("fish --no-config", "fish_default_key_bindings; "
                                 "set -p fish_complete_path {}/fish/vendor_completions.d"),
}
COMPLETIONS = {
    "expl": "explain",
    "help doc": "help doctor",
    "run --allow-m": "run --allow-mounts",
    "run --allow a.test:22 --preset rub": "run --allow a.test:22 --preset rubygems",
    "check --policy age": "check --policy agent.yaml",
    "check --policy=age": "check --policy=agent.yaml",
    "report --all age": "report --all agent.yaml",
    "ca init cer": "ca init certs",
    "grant --for 1m jo": "grant --for 1m job-7",
    "run --label a=b -- postern expl": "run --label a=b -- postern explain",
    "run --quiet -- nsent": "run --quiet -- nsenter",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(postern, installed, shell):
    def tmux(*words):
        assert postern.direct(["tmux", "-S", "tmux", *words]).status == 0

    postern.write("agent.yaml", "")
    postern.write("certs/ca.pem", "")
    typed = postern.write("typed", "")
    postern.start("--name job-7", "echo ready; sleep 100").wait_for_output("ready")
    postern.spawn(["tmux", "-S", "tmux", "-D"], env={"SHELL": "/bin/sh"})
    lab.wait_until((postern.home / "tmux").exists, "tmux's socket")
    program, set_up = SHELLS[shell]
    tmux("new-session", "-d", program)
    tmux("send-keys", set_up.format(installed / "share") + "; echo >>typed", "Enter")
    lab.wait_until(typed.read_text, "the shell")
    for count, line in enumerate(COMPLETIONS, 2):
        tmux("send-keys", f"postern {line}", "Tab", " >>typed", "C-a", "echo ", "Enter")
        lab.wait_until(lambda: typed.read_text().count("\n") == count, line)
    lines = [line.rstrip("/") for line in typed.read_text().splitlines()[1:]]
    assert lines == [f"postern {line}" for line in COMPLETIONS.values()]


def test_logrotate_turns_the_daemons_log_over(postern, installed):
    log = postern.write("logs/postern.jsonl", "")
    daemon = postern.serve(f"--log {log}")
    rules = (installed / "../etc/logrotate.d/postern").read_text()
    postern.write("rules", rules.replace("/var/log/postern", str(log.parent)))
    postern.write("bin/systemctl", '#!/bin/sh\ncase "$*" in kill*--signal=USR1*)\n'
                  f"kill -USR1 {daemon.pid};; esac\n", 0o755)
    for name in ("first.test", "second.test"):
        postern.direct(f"curl -s -x {daemon.proxy} http://{name}/")
        daemon.wait_for_record("request", host=name)
        assert postern.direct("PATH=$PWD/bin:$PATH logrotate -f -s state rules").status == 0
        lab.wait_until(log.exists, "a new log")
    assert "first.test" in postern("log", f"{log}.2.gz").stdout
    assert "second.test" in postern("log", f"{log}.1").stdout
