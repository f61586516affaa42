"""--write, --read, --hide and --home: what the command sees, and what it leaves behind."""

import json
import os
import time

import pytest
from lab import seal
from projects import Project, refused, resume

only_user = pytest.mark.only_as("user")


def test_only_named_paths_are_writable_and_the_home_is_empty(postern):
    project = Project(postern)
    postern.write("data/file", "data\n")
    elsewhere = postern.own(seal.directory("elsewhere"))
    run = project.pause(
        "echo new > made; cat ~/data/file; ls -A ~; git config user.name; echo x > /tmp/own;"
        "echo x > ~/own; echo x > /dev/shm/own; script -qec true /dev/null </dev/null\n" + refused(
            "cat ~/.ssh/id", "touch ~/data/x", "touch /etc/x", "touch /usr/x", f"ls {elsewhere}",
            f"echo >> {postern.binary}", "git config protocol.file.allow", "ln ~/data/file link"),
        "--write . --read ~/data")
    assert (project.path / "made").read_text() == "new\n"
    assert resume(run).stdout == "data\n.gitconfig\ndata\nproject\nTest User\npaused\n"
    assert not any(map(os.path.exists, ["/tmp/own", "/dev/shm/own", postern.home / "own"]))
    assert project.outside("git status --porcelain --ignored") == "?? made"
    assert not list(postern.home.glob(".local/state/postern/files/*"))


@only_user
def test_hide_alone_only_hides(postern):
    postern.write("secret/key", "key")
    run = postern.run("--hide secret --hide missing", "ls secret; echo x > made")
    assert (run.status, run.stdout) == (0, "")
    assert (postern.home / "made").exists()


@only_user
def test_a_policy_names_paths_and_a_daemon_ignores_them(postern):
    project = Project(postern, "mkdir src/out")
    policy = postern.write("p.yaml", "files:\n  write: .\n  read: [src, ~/.ssh]\n  hide: [top]\n")
    project.inside("touch made; cat ~/.ssh/id\n" + refused("touch src/b", "cat top", "mv src x"),
                   f"--policy {policy}")
    project.inside("touch src/out/x\n" + refused("touch src/b"),
                   f"--write src/out --policy {policy}")
    assert postern.serve(f"--policy {policy}").status is None
    wrong = postern("check", "--policy", postern.write("q.yaml", "files:\n  wirte: [.]\n"))
    assert wrong.status != 0 and "write" in wrong.stderr


@only_user
def test_toolchains_on_path_are_there_without_their_credentials(postern):
    project = Project(postern)
    node = ".nvm/versions/node/v20"
    programs = {f"{node}/bin/node": f"cat ~/{node}/lib/x", ".cargo/bin/cargo": "ls ~/.rustup/t*",
                ".pyenv/shims/py": "~/.pyenv/versions/3/bin/py", ".local/pipx/venvs/t/bin/t": "",
                ".pyenv/versions/3/bin/py": "echo py", ".local/bin/own": "echo own"}
    for name, body in programs.items():
        postern.write(name, f"#!/bin/sh\n{body}\n", 0o755)
    postern.write(f"{node}/lib/x", "node\n")
    postern.write(".rustup/toolchains/stable", "")
    secrets = [".cargo/credentials.toml", ".npmrc", f"{node}/etc/npmrc", ".local/share/keyrings/k"]
    for name in secrets:
        postern.write(name, "secret")
    project.outside("ln -s ../pipx/venvs/t/bin/t ~/.local/bin/t; ln -s ~/.ssh/id ~/.local/bin/id2;"
                    "ln -s ~/.ssh bin")
    folders = [f"{node}/bin", ".cargo/bin", ".pyenv/shims", ".local/bin", "project/bin", ""]
    path = "".join(f"{postern.home}/{folder}:" for folder in folders) + "/usr/bin:/bin"
    run = project.inside(
        "node; cargo; py; own; t; mkdir ~/.cargo/registry\n" + refused(
            *(f"cat ~/{name}" for name in secrets), "cat ~/.ssh/id", "touch ~/.local/bin/x"),
        env={"PATH": path})
    assert run.stdout == "node\nstable\npy\nown\n"


def test_a_lasting_home_keeps_files_and_its_links_lead_nowhere(postern):
    project = Project(postern)
    flags = "--write . --home ~/.local/state/postern/homes/a"
    project.inside("echo kept > ~/note; ln -s project/src ~/data", flags)
    assert project.inside("cat ~/note; git config user.name", flags).stdout == "kept\nTest User\n"
    postern.write("data/deep/file", "")
    run = project.attempt("echo started", flags + " --read ~/data/deep")
    assert (run.status, run.stdout) == (125, "") and not (project.path / "src/deep").exists()
    assert not (postern.home / "note").exists()


@only_user
@pytest.mark.parametrize("flags, message", [
    ("--write missing", "make it first"), ("--write /", "name another path"),
    ("--read ~/.ssh", "add --write . or --read ."), ("--write . --home ~", "overlaps"),
    ("--write . --read build", "an earlier run may have made"), ("--write ''", "empty")])
def test_a_path_that_cannot_be_given_stops_the_run(postern, flags, message):
    run = Project(postern, "ln -s ~/.ssh build").attempt("echo started", flags)
    assert (run.status, run.stdout) == (125, "") and message in run.stderr


def test_standard_input_cannot_be_opened_again_for_writing(postern):
    project = Project(postern)
    project.outside("postern run --write . -- sh -c '! echo x > /proc/self/fd/0' < ~/.ssh/id")
    assert (postern.home / ".ssh/id").read_text() == "private key\n"


def test_auto_run_files_are_read_only_and_new_ones_are_set_aside(postern):
    project = Project(postern, "mkdir .vscode deep; echo a > .envrc; echo b > deep/.mcp.json;"
                               "echo c > env.sh; ln -s ../env.sh src/.envrc")
    run = project.inside(refused(
        "echo x >> .envrc", "rm .envrc", "touch .vscode/tasks.json", "mv .vscode x", "mv deep x",
        "echo x > deep/.mcp.json", "echo x > env.sh", "rm src/.envrc") + """
        git add .; git commit -qm all; git stash -q
        mkdir -p a/.claude b/c node_modules/p/.vscode; echo new > a/.claude/settings.json
        echo new > b/c/.envrc; ln -s top .mcp.json; ln -P src/.envrc a; chmod 500 b/c; chmod 0 b""")
    assert project.set_aside() == [".claude", ".envrc", ".envrc", ".mcp.json"]
    assert ".claude/settings.json" in run.stderr and "b/c/.envrc" in run.stderr
    assert project.outside("find ~/.local -type f -name '*-.envrc' | xargs cat") == "new"
    assert not os.path.lexists(project.path / "b/c/.envrc")
    assert project.outside("cat .envrc src/.envrc") == "a\nc"


@only_user
def test_naming_an_auto_run_file_lifts_its_protection_alone(postern):
    project = Project(postern, "mkdir .vscode; touch .envrc .vscode/settings.json")
    project.inside("echo x > .envrc; echo x > .mcp.json; touch .vscode/tasks.json .vscode/other\n"
                   + refused("echo x > .vscode/settings.json"),
                   "--write . --write .envrc --write .mcp.json --write .vscode/tasks.json")
    assert project.set_aside() == ["other"]
    assert project.outside("cat .envrc .mcp.json .vscode/tasks.json") == "x\nx"


@only_user
def test_a_file_that_the_host_replaced_is_no_longer_trusted(postern):
    project = Project(postern, "touch .envrc .mcp.json")
    run = project.pause("", then="echo planted >> .envrc")
    project.outside("echo mine > new; mv new .envrc; echo mine >> .mcp.json")
    resume(run)
    assert project.set_aside() == [".envrc"]


@only_user
def test_stored_listings_miss_no_change_and_depth_conceals_nothing(postern):
    project = Project(postern, "mkdir -p a/b/c")
    time.sleep(0.05)
    project.inside("true")
    assert list(postern.home.glob(".local/state/postern/listings/*"))
    project.inside("touch -r a/b/c /tmp/t; touch a/b/c/.envrc; touch -r /tmp/t a/b/c;"
                   "d=$(printf 'd/%.0s' $(seq 200)); mkdir -p $d; touch $d/.envrc")
    assert project.set_aside() == [".envrc", "d"]
    assert project.outside("find . -name .envrc") == ""


@only_user
def test_a_file_is_set_aside_in_place_if_the_state_folder_is_on_another_filesystem(postern):
    project = Project(postern)
    state = f"/run/state-{postern.home.name}"
    os.mkdir(state)
    seal.give_to_user(state)
    project.inside("mkdir .vscode; git init -q .vscode/r; echo x > .envrc",
                   env={"XDG_STATE_HOME": state})
    assert project.outside("cat .envrc.set-aside-*") == "x"
    assert project.outside("find .vscode* -name .git -o -name HEAD -o -name .vscode") == ""


def test_a_hard_link_does_not_lead_out_of_the_project(postern):
    project = Project(postern, "mkdir -p node_modules/p; echo lib > ~/store; ln top twin;"
                               "ln ~/.ssh/id linked; ln ~/store node_modules/p/x")
    run = project.inside("echo x >> twin\n" + refused("echo x > linked", "echo > node_modules/p/x"))
    assert "hard links" in run.stderr
    project.inside("echo x >> node_modules/p/x", "--write . --write node_modules")
    assert project.outside("cat ~/.ssh/id ~/store") == "private key\nlib\nx"


def test_bubblewrap_starts_inside_and_undoes_nothing(postern):
    project = Project(postern, "touch .envrc")
    proc = "" if postern.is_root else "--unshare-pid --proc /proc"
    script = "set -e; git commit -qm nested --allow-empty\n" + refused(
        "umount -l .git", "umount -l ~", "umount .envrc", "mount -o remount,bind,rw .envrc",
        "mount -o remount,bind,rw /", "mount --bind . /mnt", "cat ~/.ssh/id", "touch /etc/x",
        "touch .git/host/x")
    project.inside(f'bwrap --unshare-user --uid 0 --cap-add ALL --dev-bind / / {proc} sh -c "$S"',
                   "--write . --allow-mounts", env={"S": script})
    assert project.subjects() == ["nested", "first"]


@only_user
def test_what_is_renamed_from_another_mount_namespace_is_moved_back(postern):
    """The host's namespace stands in for one that a command with --allow-mounts has made."""
    project = Project(postern, "echo mine > .envrc; echo key > secret")
    run = project.pause("git commit -qm work --allow-empty",
                        "--write . --hide secret --allow-mounts",
                        then=refused("grep . moved-secret", "echo >> moved-.envrc"))
    project.outside("for f in .git .envrc secret; do mv $f moved-$f; done; mkdir .git; > .envrc")
    assert "moved back" in resume(run).stderr
    assert project.set_aside() == [".envrc", ".git"]
    assert project.outside("cat .envrc secret") == "mine\nkey"
    assert project.subjects() == ["work", "first"]


@only_user
def test_postern_itself_cannot_be_replaced_in_a_writable_folder(postern):
    project = Project(postern, f"mkdir bin; cp {postern.binary}* bin")
    project.outside("bin/postern run --write . -- sh -c '! rm bin/postern && ! mv bin b &&"
                    "! rm bin/postern-proxy && ! rm bin/postern-monitor &&"
                    "! rm bin/postern-certs.so'")


@only_user
def test_limits_on_auto_run_files_and_listed_paths(postern):
    project = Project(postern)
    run = project.inside("for i in $(seq 22); do mkdir $i; touch $i/.envrc; done")
    assert run.stderr.count("set aside: ") == 20 and len(project.set_aside()) == 22
    assert next(postern.home.glob(".local/state/postern/*/*/list")).read_text().count("\n") == 22
    project.outside("seq 4097 | xargs mkdir -p; seq -f %g/.envrc 4097 | xargs touch")
    assert "more than 4096 auto-run files" in project.attempt("true").stderr
    policy = postern.write("p.yaml", f"files:\n  read: {list(range(257))}\n")
    assert "more than 256 values" in postern("check", "--policy", policy).stderr


@pytest.mark.only_as("root")
def test_root_works_with_the_permissions_of_the_commands_user(postern):
    project = Project(postern)
    seal.give_to_user(project.path)
    project.inside("git -c user.name=a -c user.email=a@b commit -qm work --allow-empty;"
                   "touch .envrc ~/x", f"--write . --user {seal.USER}")
    assert project.outside("git -c safe.directory=* --git-dir .git log -1 --format=%s") == "work"
    assert project.outside(f"find . ! -uid {seal.UID} -o -name .envrc") == ""


@only_user
def test_explain_answers_for_a_path_and_doctor_tries_the_mounts(postern):
    project = Project(postern, "touch .envrc")
    expected = {"./src/new": "write", "./.envrc": "read", "./src/.mcp.json": "private",
                "./.git/config": "private", "./top": "hidden", "~/.ssh/id": "hidden",
                "/etc/passwd": "read", "../project/no/../../.ssh": "hidden"}
    for path, access in expected.items():
        answer = postern("explain", "--json", "--write", ".", "--hide", "top", path,
                         cwd=project.path)
        assert (json.loads(answer.stdout)["access"], answer.status) == (
            access, access == "hidden"), path
    assert postern("explain", "/etc/passwd").stdout.startswith("write\n")
    report = postern("doctor").stdout
    assert "ok    confining files" in report and "ok    importing" in report


@only_user
def test_what_takes_the_place_of_a_hidden_or_read_only_path_is_noticed(postern):
    """The host's namespace stands in for one that a command with --allow-mounts has made."""
    project = Project(postern, "mkdir conf; echo mine | tee .envrc plain Makefile notes conf/key")
    run = project.pause("", "--write . --allow-mounts --hide .envrc --hide plain --hide conf/key "
                            "--read Makefile --read notes")
    project.outside("""rm .envrc plain notes; mv Makefile old; mv conf conf2
        echo planted | tee .envrc Makefile notes; git init -q plain""")
    assert "notes was removed or replaced" in resume(run).stderr
    assert project.set_aside() == [".envrc", ".git", "Makefile"]
    assert project.outside("cat Makefile conf/key") == "mine\nmine"


@only_user
def test_links_deep_in_an_auto_run_folder_protect_their_targets(postern):
    project = Project(postern, """mkdir -p .claude/skills/s .cursor; touch run.sh mcp
        ln -s ../../../run.sh .claude/skills/s/run.sh; ln -s ../mcp .cursor/.mcp.json""")
    project.inside(refused("echo >> run.sh", "echo >> mcp"))


@only_user
def test_a_project_inside_a_folder_of_packages_is_guarded(postern):
    folder = postern.write("node_modules/app/.envrc", "").parent
    assert postern.run("--write .", refused("echo >> .envrc"), cwd=folder).status == 0
