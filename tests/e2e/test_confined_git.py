"""Under --write, git works inside, its results reach the user, and nothing planted runs outside."""

import signal

import pytest
from lab import wait_until
from projects import PAYLOAD, Project, refused, resume

only_user = pytest.mark.only_as("user")
SUBMODULE = ("git init -qb main ../lib; git -C ../lib commit -qm lib --allow-empty;"
             "git submodule -q add ../lib lib; git commit -qm submodule;")


def test_commits_branches_stashes_head_and_index_come_back(postern):
    project = Project(postern, """git branch old; git clone -q . ../origin;
        git -C ../origin commit -qm upstream --allow-empty; git remote add origin ../origin
        echo mine > top; git stash -q""")
    run = project.inside("""
        git fetch -q; git checkout -qb feature; echo two > src/b; git add .; git commit -qm second
        git rebase -q origin/main; git tag -am tag v1; git branch -qD old; git gc -q
        echo stashed > top; git stash push -qm theirs; git stash list | wc -l
        echo staged > staged; git add staged; git rm -q src/a; echo unstaged > top""",
                         "--write . --read ../origin")
    assert run.stdout == "2\n"
    assert project.subjects() == project.subjects("v1") == ["second", "upstream", "first"]
    assert project.outside("git status -sb") == "## feature\nD  src/a\nA  staged\n M top"
    assert project.outside("git show stash@{0}:top stash@{1}:top :staged") == (
        "stashed\nmine\nstaged")
    assert project.outside("git branch --list old; git fsck --no-dangling") == ""
    assert "deleted/heads/old" in run.stderr
    assert project.outside("git log -1 --format=%an") == "Test User"


@only_user
def test_git_works_from_a_subfolder_which_alone_is_writable(postern):
    project = Project(postern, SUBMODULE)
    run = project.inside("echo two > a; git status -s; git commit -qam second; ! touch ../x",
                         cwd=project.path / "src")
    assert run.stdout == " M a\n"
    assert project.subjects()[0] == "second" and project.outside("git status -s") == ""


@only_user
def test_git_works_in_a_worktree_and_spares_the_branch_of_another(postern):
    project = Project(postern, "git worktree add -q ../tree")
    tree = postern.home / "tree"
    run = project.inside("echo two > top; git commit -qam second; git branch -f main;"
                         + refused("cat ../project/top", "echo > .git"), cwd=tree)
    assert project.subjects(cwd=tree) == ["second", "first"] and project.subjects() == ["first"]
    assert project.outside("git status -s", tree) == ""
    assert "checked out in another work tree" in run.stderr


@only_user
def test_submodules_and_nested_repositories_are_private_too(postern):
    project = Project(postern, SUBMODULE + "git init -qb main nested; git worktree add -q inner")
    project.inside(f"""
        for r in lib nested inner; do
            git -C $r commit -qm "in $r" --allow-empty; git -C $r config core.fsmonitor '{PAYLOAD}'
        done
        git worktree prune; git -C inner log >/dev/null; git commit -qm bump lib""")
    for name in "lib", "nested", "inner":
        assert project.subjects(cwd=project.path / name)[0] == f"in {name}"
    assert project.outside("git status -suno") == ""
    project.inside("git commit -qm alone --allow-empty", cwd=project.path / "lib")
    assert project.subjects(cwd=project.path / "lib")[0] == "alone"
    assert not project.payload_runs("lib", "nested", "inner")


@only_user
@pytest.mark.parametrize("make", [
    "git init -q new", "git init -q --object-format=sha256 new",
    "git clone -q --depth 1 file://$PWD new", "git clone -q --sparse . new",
    "git clone -q . new; git -C new update-index --split-index"])
def test_other_kinds_of_repository(postern, make):
    project = Project(postern, f"git commit -qm second --allow-empty; {make}; mv new ..")
    new = postern.home / "new"
    project.inside("touch b c; git add b; git commit -qm work; git add c", cwd=new)
    assert project.subjects(cwd=new)[0] == "work"
    assert project.outside("git fsck --no-dangling; git status -s", new) == "A  c"


@only_user
def test_both_versions_of_a_branch_that_the_user_moved_are_kept(postern):
    project = Project(postern)
    run = project.pause("echo theirs > src/b; git add src; git commit -qm theirs; git branch side")
    project.outside("echo mine > top; git commit -qm mine top")
    resume(run)
    kept = project.outside("git for-each-ref --format='%(refname)' refs/postern")
    assert kept.endswith("/heads/main") and kept in run.stderr
    assert project.subjects() == ["mine", "first"]
    assert project.subjects(kept) == project.subjects("side") == ["theirs", "first"]


@only_user
def test_what_both_staged_is_merged_and_a_detached_head_comes_back(postern):
    project = Project(postern)
    run = project.pause("git checkout -q --detach; git commit -qm loose --allow-empty;"
                        "touch theirs; git add theirs")
    project.outside("touch mine; git add mine")
    resume(run)
    assert project.outside("git status -sb") == "## HEAD (no branch)\nA  mine\nA  theirs"
    assert project.subjects() == ["loose", "first"]


@only_user
def test_a_merge_begun_outside_can_be_finished_inside(postern):
    project = Project(postern, """git checkout -qb side; echo a > top; git commit -qam a
        git checkout -q main; echo b > top; git commit -qam b; git merge side || true""")
    project.inside("echo c > top; git commit -qam merged")
    assert project.outside("git status -s; git show -s --format=%p | wc -w") == "2"
    assert not (project.path / ".git/MERGE_HEAD").exists()


@pytest.mark.parametrize("how", ["recover", "next run"])
def test_no_commit_is_lost_when_postern_is_killed(postern, how):
    project = Project(postern)
    run = project.pause("echo two > top; git commit -qam second; touch .envrc")
    assert postern("recover").stdout == "Finished 0 runs.\n"
    processes = run.descendants()
    run.signal(signal.SIGKILL)
    run.wait()
    wait_until(lambda: not any(_is_alive(pid) for pid in processes), "the sandbox to end")
    assert project.subjects() == ["first"]
    if how == "recover":
        assert postern("recover").stdout == "Finished 1 run.\n"
    else:
        assert project.inside("git log -1 --format=%s; ! ls .envrc").stdout == "second\n"
    assert project.subjects() == ["second", "first"] and project.outside("git status -s") == ""
    assert project.set_aside() == [".envrc"]


def _is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


@only_user
def test_an_import_that_fails_keeps_the_work_for_recover(postern):
    project = Project(postern, "touch .git/index.lock")
    run = project.attempt("touch b; git add b")
    assert run.status == 125 and "postern recover" in run.stderr
    project.outside("rm .git/index.lock; postern recover")
    assert project.outside("git status -s") == "A  b"


HOOK = f"printf '#!/bin/sh\\n{PAYLOAD}\\n' > $H/pre-commit; chmod +x $H/pre-commit"
MONITOR = f"core.fsmonitor '{PAYLOAD}'"
PLANTS = {
    "hook": ("", f"H=.git/hooks; rm $H; mkdir -p $H; {HOOK}"),
    "setting": ("", f"git config {MONITOR}"),
    "commondir": ("", f"cp -r .git /tmp/c; mv /tmp/c c; git config -f c/config {MONITOR};"
                      "echo ../c > .git/commondir"),
    "config.worktree": ("git config extensions.worktreeConfig true",
                        f"git config --worktree {MONITOR}"),
    "submodule's setting": (SUBMODULE, f"git config -f .git/modules/lib/config {MONITOR}"),
    "nested repository": ("", "git init -q sub; git -C sub commit -qm x --allow-empty;"
                              f"git add sub; git -C sub config {MONITOR}"),
    "bare repository": ("", "git init -q --bare sub; cd sub; git config core.bare false;"
                            f"git config core.worktree .; git config {MONITOR}"),
    "HEAD at the top": ("", "git init -q --bare /tmp/b; cp -r /tmp/b/* .; rm .git/HEAD;"
                            "git config -f config core.bare false;"
                            f"git config -f config core.worktree .; git config -f config {MONITOR};"
                            "mv .git x"),
    "hooksPath": ("mkdir h; git config core.hooksPath h", f"H=h; {HOOK}"),
    "missing hooksPath": ("git config core.hooksPath t/h", f"H=t/h; mkdir -p $H; {HOOK}"),
    "linked hooksPath": ("git config core.hooksPath t/h",
                         f"H=u/h; mkdir -p $H; ln -s u t; {HOOK}"),
    "linked hook": ("touch src/pre-commit; ln -s ../../src/pre-commit .git/hooks",
                    f"H=src; {HOOK}"),
    "included setting": ("git config include.path ../shared", f"git config -f shared {MONITOR}"),
}


@only_user
@pytest.mark.parametrize("name", PLANTS)
def test_nothing_planted_in_git_runs_outside(postern, name):
    setup, plant = PLANTS[name]
    project = Project(postern, setup)
    project.outside("cp -a project control", postern.home)
    assert "started" in project.attempt(f"echo started; {plant}").stdout
    assert not project.payload_runs("sub", "lib")
    assert project.subjects()[-1] == "first"
    # Without Postern, the same commands do plant something that runs.
    project.path = postern.home / "control"
    for scratch in "bc":
        plant = plant.replace(f"/tmp/{scratch}", f"{postern.home}/scratch-{scratch}")
    postern.direct(plant.replace("rm $H;", ""), cwd=project.path)
    assert project.payload_runs("sub", "lib")


@only_user
def test_the_users_hooks_run_inside_and_not_during_the_import(postern):
    project = Project(postern, f"H=.git/hooks; {HOOK}; cp $H/pre-commit $H/reference-transaction;"
                               "cp $H/pre-commit $H/post-index-change")
    postern.write("project/git", f"#!/bin/sh\ntouch {postern.home}/ran\n", 0o755)
    project.inside("touch b; /usr/bin/git add b; /usr/bin/git commit -qm second; ls ~/ran",
                   env={"PATH": f"{project.path}:/usr/bin:/bin"})
    assert project.subjects()[0] == "second" and not (postern.home / "ran").exists()


@only_user
@pytest.mark.parametrize("plant", [
    "echo gitdir: $HOME/other/.git > sub/.git", "ln -s ~/other/.git sub/.git",
    "mkdir -p w/worktrees/x w/objects; cd w/worktrees/x; echo ref: refs/heads/main > HEAD;"
    "echo ~/other/.git > commondir; echo ~/project/sub/.git > gitdir;"
    "echo gitdir: $PWD > ~/project/sub/.git"])
def test_a_git_file_grants_no_other_repository(postern, plant):
    project = Project(postern, "git clone -q . ../other; mkdir sub;" + plant)
    run = project.attempt("echo started; cat ~/other/.git/HEAD; git -C sub branch planted")
    assert run.stdout == "started\n"
    assert project.outside("git -C ../other branch --list planted") == ""


@only_user
def test_a_hostile_private_repository_reads_no_file_and_spoils_nothing(postern):
    project = Project(postern, "git clone -q . ../other; cd ../other; echo secret > top;"
                               "git commit -qam secret")
    secret = project.outside("git -C ../other rev-parse HEAD")
    run = project.attempt(f"""
        git commit -qm good --allow-empty; git replace HEAD~ HEAD
        echo concealed > top; git update-index --assume-unchanged top
        blob=$(echo x | git hash-object -w --stdin)
        tree=$(printf '100644 blob %s\\t.git\\n' $blob | git mktree)
        git branch malformed $(git commit-tree -m x $tree)
        cd .git; echo ~/other/.git/objects >> objects/info/alternates
        echo {secret} > refs/heads/stolen; ln -s ~/other/.git/refs/heads/main refs/heads/linked
        ln -s ~/other/.git/objects/{secret[:2]} objects/; mkfifo refs/heads/fifo objects/info/packs
        mkdir -p objects/pack; mkfifo objects/pack/p.idx; rm packed-refs
        echo {secret} > "$(printf 'refs/heads/a\\033[2Jb')" """)
    assert run.status == 125 and "\033" not in run.stderr
    assert project.outside("git for-each-ref --format='%(refname)' refs/heads refs/replace") == (
        "refs/heads/main")
    assert project.subjects() == ["good", "first"]
    assert project.outside(refused(f"git cat-file -e {secret}") + "git fsck; git status -s") == (
        "M top")


@only_user
def test_a_hidden_file_does_not_break_git(postern):
    project = Project(postern, "echo key > .env")
    project.inside("echo two > src/a; git diff --quiet top; git stash -q; git stash pop -q;"
                   "git add .; git commit -qm second;" + refused("grep . top", "grep . .env"),
                   "--write . --hide top --hide .env")
    assert project.outside("git show --format= --name-only; git ls-files -t top") == "src/a\nH top"


@only_user
def test_a_submodule_cloned_inside_is_set_aside_with_its_commits(postern):
    project = Project(postern, "git clone -q . ../lib")
    project.inside("git -c protocol.file.allow=always submodule -q add ../lib lib;"
                   "git commit -qm added", "--write . --read ../lib")
    assert project.set_aside() == [".git", "modules"] and project.subjects()[0] == "added"


@only_user
@pytest.mark.parametrize("setup", [
    "mkdir -p ~/.config/git; echo .env > ~/.config/git/ignore",
    "echo .env > ~/real; ln -s real ~/ignore; git config --global core.excludesFile '~/ignore'",
])
def test_what_the_user_ignores_everywhere_is_not_committed(postern, setup):
    project = Project(postern, f"echo key > .env; {setup}")
    project.inside("touch new; git add .; git commit -qm second")
    assert project.outside("git ls-files").split() == ["new", "src/a", "top"]


@only_user
def test_a_repositorys_settings_bring_in_no_file_of_the_home(postern):
    project = Project(postern, "git config core.excludesFile '~/.ssh/id'")
    project.inside("! grep -r 'private key' .")


@only_user
@pytest.mark.parametrize("clone, fetch", [("--depth 1", "--depth 1"), ("--filter=blob:none", "")])
def test_a_fetch_into_a_shallow_or_partial_clone_comes_back(postern, clone, fetch):
    project = Project(postern, f"""
        git config uploadpack.allowFilter true; git clone -q {clone} file://$PWD ../clone
        for text in two three; do echo $text > top; git commit -qam $text; done""")
    path = postern.home / "clone"
    project.inside(f"git fetch -q {fetch};"
                   "git switch -qc new origin/main; git commit -q --allow-empty -m mine",
                   "--write . --read ../project", cwd=path)
    assert project.subjects(cwd=path)[:2] == ["mine", "three"]
    assert project.outside("git fsck --no-dangling; git gc -q; git status -s; git show HEAD:top",
                           path) == "three"


@only_user
@pytest.mark.parametrize("depth", ["", "--depth 3"])
def test_a_run_cannot_cut_the_users_history(postern, depth):
    project = Project(postern, "for n in 2 3 4; do git commit -q --allow-empty -m $n; done;"
                               f"git clone -q {depth} file://$PWD ../clone")
    path = postern.home / "clone"
    before = project.subjects(cwd=path)
    project.inside("""ids=$(git rev-parse HEAD HEAD:top; git rev-parse HEAD | tr a-f A-F)
                      printf '%s\\n' $ids $(printf %064d 1) nonsense >> .git/shallow""", cwd=path)
    assert project.subjects(cwd=path) == before
    assert project.outside("git fsck; cat .git/shallow 2>/dev/null | wc -l", path) == (
        "1" if depth else "0")


@only_user
def test_the_whole_project_can_be_named_from_a_subfolder(postern):
    project = Project(postern, "git switch -qc other; echo new > top; git commit -qam other;"
                               "git switch -q main; git init -q ~; mkdir ~/plain")
    postern.write("project/.env", "key")
    project.inside("echo two > a; git commit -qam second; git rebase -q other; ! cat ../.env",
                   "--write :/ --hide :/.env", cwd=project.path / "src")
    assert project.subjects() == ["second", "other", "first"]
    project.inside("touch made; test ! -e ~/.ssh", "--write :/", cwd=postern.home / "plain")


@only_user
@pytest.mark.parametrize("script", [
    "git checkout -q --detach; git commit -qam lost; git checkout -q main",
    "git commit -qam lost; git reset -q --hard HEAD^",
    "git switch -qc side; git commit -qam lost; git switch -q main; git branch -qD side",
    "git worktree add -q --detach /tmp/w; cp top /tmp/w; git -C /tmp/w commit -qam lost",
])
def test_a_commit_that_no_ref_has_is_in_the_reflog(postern, script):
    project = Project(postern, "echo edited > top")
    project.inside(script)
    lost = project.outside("git log -g --format=%H --grep=lost").split()[0]
    assert project.outside(f"git fsck --no-dangling; git gc -q; git show {lost}:top") == "edited"
    assert project.subjects() == ["first"]


@only_user
def test_git_does_not_run_in_a_repository_that_another_run_made(postern):
    project = Project(postern)
    other = project.pause("""git init -q x; cd x; touch a; git add a; git commit -qm a
        mkdir .git/logs/refs -p; ln -s ~/.ssh/id .git/logs/refs/stash""")
    for folder in (".", "x"):
        run = project.attempt("cd ~/project/x; echo b > a; git stash push -qm TEXT",
                              cwd=project.path / folder)
        assert run.status != 0 and "another run can write to it" in run.stderr
    project.inside("git commit -qm own --allow-empty")
    resume(other)
    assert (postern.home / ".ssh/id").read_text() == "private key\n"
    assert project.subjects() == ["own", "first"]


@only_user
@pytest.mark.parametrize("setup, flags", [
    ("", "--read .git"), ("", "--hide .git"), ("git init -q --separate-git-dir ../apart", ""),
])
def test_hooks_in_the_tree_are_guarded_without_a_private_git_folder(postern, setup, flags):
    project = Project(postern, f"git config core.hooksPath hk; {setup}")
    project.inside(f"mkdir hk; echo '{PAYLOAD}' > hk/pre-commit; chmod +x hk/pre-commit",
                   f"--write . {flags}")
    assert not project.payload_runs() and project.set_aside() == ["hk"]


@only_user
def test_what_is_hidden_in_the_git_folder_is_hidden_by_every_path(postern):
    project = Project(postern, "mkdir .git/crypt; echo hush | tee .git/crypt/key .git/token")
    project.inside("! grep -rs hush .git; git commit -qm second --allow-empty",
                   "--write . --hide .git/crypt --hide .git/token")
    assert project.inside("grep -rs hush .git").stdout.count("hush") == 2


@only_user
def test_a_change_outside_a_sparse_checkout_is_no_deletion(postern):
    project = Project(postern, """git switch -qc side; echo two | tee src/a src/b; git add .
        git commit -qm side; git switch -q main; git sparse-checkout set other""")
    project.inside("git merge -q side")
    assert project.subjects()[0] == "side" and project.outside("git status -s") == ""


@only_user
def test_a_rebase_that_the_run_only_advanced_is_named(postern):
    project = Project(postern, """git switch -qc side; echo a > top; git commit -qam a
        echo b > src/a; git commit -qam b; git switch -q main; echo c | tee top src/a
        git commit -qam c; git switch -q side; git rebase main || true""")
    assert "rebase" not in project.inside("git status").stderr
    run = project.inside("echo d > top; git add top; ! GIT_EDITOR=true git rebase --continue")
    assert "so do not continue" in run.stderr


@only_user
def test_a_shallow_fetch_into_a_full_clone_costs_only_that_ref(postern):
    project = Project(postern, """git clone -q file://$PWD ../clone
        for text in two three; do echo $text > top; git commit -qam $text; done""")
    path = postern.home / "clone"
    run = project.inside("git fetch -q --depth 1; git commit -qm mine --allow-empty",
                         "--write . --read ../project", cwd=path)
    assert "fetch it again" in run.stderr and project.subjects(cwd=path) == ["mine", "first"]


@only_user
def test_a_new_clone_in_the_place_of_a_killed_runs_project_is_left_alone(postern):
    project = Project(postern, "git clone -q . ../origin")
    run = project.pause("git commit -qm second --allow-empty")
    processes = run.descendants()
    run.signal(signal.SIGKILL)
    run.wait()
    wait_until(lambda: not any(_is_alive(pid) for pid in processes), "the sandbox to end")
    project.outside("mv project old; git clone -q origin project; touch project/.envrc",
                    postern.home)
    assert "is kept in" in project.inside("git commit -qm third --allow-empty").stderr
    assert project.set_aside() == [] and project.subjects() == ["third", "first"]


@only_user
@pytest.mark.parametrize("operation", ["merge", "rebase", "rebase --apply"])
def test_edits_that_an_unfinished_operation_put_away_become_a_stash(postern, operation):
    project = Project(postern, """git switch -qc side; echo a > top; git commit -qam a
        git switch -q main; echo b > top; git commit -qam b; echo edited > src/a""")
    assert "git stash pop" in project.inside(f"! git {operation} --autostash side").stderr
    assert project.outside("git reset -q --hard; git stash pop -q; cat src/a") == "edited"


@only_user
def test_a_secrets_file_in_the_git_folder_is_hidden_by_every_path(postern):
    project = Project(postern, "echo hush-hush > .git/token")
    policy = postern.write("policy.yaml", "secrets: {TOKEN: {to: [api.test], "
                                          f"from: 'file:{project.path}/.git/token'}}}}")
    run = project.inside("test -e .git/host/token; grep -rs hush .git || true",
                         f"--write . --policy {policy}")
    assert run.stdout == ""


@only_user
def test_a_checkout_that_is_no_longer_sparse_gets_no_flag_that_hides_changes(postern):
    project = Project(postern, "git sparse-checkout set src; git sparse-checkout disable")
    project.inside("echo two > top; git commit -qam second; rm top")
    project.inside("echo planted > top")
    assert project.outside("git status -s") == "M top"


@only_user
def test_hooks_are_guarded_in_a_repository_that_another_run_can_write(postern):
    project = Project(postern, "git config core.hooksPath hk")
    other = project.pause("", "--write . --write .git")
    run = project.inside(f"mkdir hk; echo '{PAYLOAD}' > hk/pre-commit; chmod +x hk/pre-commit")
    assert "another run can write to it" in run.stderr and project.set_aside() == ["hk"]
    resume(other)


@only_user
def test_a_repository_in_a_writable_part_of_a_protected_folder_is_open_to_its_run(postern):
    project = Project(postern, "mkdir src/open")
    other = project.pause("git init -q src/open/x",
                          "--allow-mounts --write . --read src --write src/open")
    run = project.inside("true", cwd=project.path / "src/open/x")
    assert "another run can write to it" in run.stderr
    resume(other)
