"""`postern ca init` makes a CA once, and keeps its key private."""

import subprocess


def test_a_new_ca_is_strictly_valid_and_its_key_is_private(postern, tmp_path):
    folder = tmp_path / "made" / "ca"
    result = postern("ca", "init", str(folder))
    assert (result.status, result.stdout) == (0, "")
    assert f"--ca {folder}" in result.stderr
    assert (folder / "ca.key").stat().st_mode & 0o077 == 0
    root = folder / "ca.pem"
    subprocess.run(["openssl", "verify", "-x509_strict", "-trusted", root, root], check=True)


def test_an_existing_ca_is_left_alone(postern, tmp_path):
    folder = tmp_path / "ca"
    assert postern("ca", "init", str(folder)).status == 0
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = postern("ca", "init", str(folder))
    assert result.status == 1 and "exists already" in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_wrong_usage_makes_nothing(postern, tmp_path):
    assert postern("ca", "make", str(tmp_path / "ca")).status == 2
    assert postern("ca", "init").status == 2
    assert not (tmp_path / "ca").exists()
