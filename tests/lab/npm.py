"""The npm packages that `make test-packages` installs."""

import shutil

import pytest

from . import seal
from .postern import REPOSITORY

TOOLS = REPOSITORY / "build/tools"


def node_project(name, **scripts):
    """A folder that any user can read, with those packages and a NAME.mjs for each script."""
    if not (TOOLS / name / ".installed").exists():
        pytest.skip(f"needs build/tools/{name}; `make test-packages` gets it")
    folder = seal.directory("node")
    shutil.copytree(TOOLS / name / "node_modules", folder / "node_modules",
                    ignore=shutil.ignore_patterns("*.ts", "*.mts", "*.map", "*.md", ".bin"))
    for script, source in scripts.items():
        (folder / f"{script}.mjs").write_text(source)
    return folder
