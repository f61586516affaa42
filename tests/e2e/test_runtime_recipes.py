"""The quick recipes of docs/runtimes.md. The others are in tests/runtimes."""

import pytest

from lab import recipes


def test_bubblewrap(postern, world):
    recipes.follow(postern, world, *recipes.scripts("bubblewrap"))


@pytest.mark.only_as("root")
def test_runc(postern, world):
    recipes.follow(postern, world, "".join(recipes.scripts("runc")), rootfs=recipes.rootfs())


@pytest.mark.only_as("user")
def test_runc_without_root(postern, world):
    recipes.follow(postern, world, *recipes.scripts("runc without root"), rootfs=recipes.rootfs())
