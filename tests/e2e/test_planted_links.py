"""Root works in folders that an earlier command could write. Its links must not aim root."""

import os

import pytest

from lab import seal

pytestmark = pytest.mark.only_as("root")


@pytest.fixture
def plant(postern):
    """Makes a link of the unprivileged user's."""
    def make(name, target):
        link = postern.home / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
        os.lchown(link, seal.UID, seal.UID)
    return make


@pytest.mark.parametrize("words", [
    "run --log file true",
    "run --log folder/new true",
    "run --log own/new true",
    "run --learn file true",
    "run --learn folder/new true",
    "run --policy secret.yaml true",
    "serve --control socket --state folder",
    "report log --html file",
])
def test_root_does_not_follow_a_users_link_to_its_own_files(postern, plant, words):
    precious = postern.write("roots/file", "#precious\n")
    postern.write("secret.yaml",
                  f"secrets:\n  A: {{from: 'file:{postern.home}/file', to: a.test}}")
    assert postern.run("--log log", "true").status == 0
    plant("file", precious)
    plant("folder", "roots")
    (postern.home / "own").symlink_to("folder")
    done = postern(*words.split(), timeout=5)
    assert done.status != 0 and "another user's symbolic link" in done.stderr
    assert os.listdir(precious.parent) == ["file"] and precious.read_text() == "#precious\n"


def test_harmless_links_are_followed(postern, plant):
    (postern.home / "theirs").mkdir()
    seal.give_to_user(postern.home / "theirs")
    plant("folder", "theirs")
    (postern.home / "own").symlink_to("folder/log")
    assert postern.run("--log own", "true").one("stop")
    assert '"event":"stop"' in postern("run", "--log", "/dev/stdout", "true").stdout


def test_root_keeps_no_state_in_a_users_home(postern, plant, world):
    """As under `sudo -E`."""
    for folder in "roots", "root-home":
        (postern.home / folder).mkdir()
    world.write_etc("passwd", f"root:x:0:0::{postern.home}/root-home:/bin/sh\n")
    plant("user/.local/state/postern", postern.home / "roots")
    assert postern("run", "true", env={"HOME": postern.home / "user"}).status == 0
    assert not os.listdir(postern.home / "roots")
    assert (postern.home / "root-home/.local/state/postern/latest").exists()
