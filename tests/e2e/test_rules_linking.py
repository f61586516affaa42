"""A program that only judges from a policy's image needs no parser of policy files."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ARCHIVE = Path(os.environ.get("POSTERN", ROOT / "build/postern")).with_name("libpostern.a")
CALLED = ["policy_map", "policy_layer", "gates_judge", "suggest_line", "secret_matches"]


def test_judging_pulls_in_no_yaml_json_or_name_library(tmp_path):
    subprocess.run(["ld", "-r", *(f"-u{name}" for name in CALLED), ARCHIVE, "-o", tmp_path / "o"],
                   check=True)
    needed = subprocess.check_output(["nm", "-uj", tmp_path / "o"], text=True).split()
    assert "mmap" in needed and not set(CALLED) & set(needed)
    assert not [name for name in needed if name.startswith(("yaml_", "json_", "psl_", "idn2_"))]
