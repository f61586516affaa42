"""Packages to put in the `root` of a server, where real package managers can fetch them."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile


def archive(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


def put(root, name, content):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def add_wheel(root, name, version="1.0"):
    """Adds a package to the pip index under `root`/simple. Its module has a `VERSION`."""
    folder, info = root / "simple" / name, f"{name}-{version}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}\n")
        wheel.writestr(f"{info}/METADATA",
                       f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL",
                       "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def add_npm_package(root, url, name, version):
    """Its module exports its version. The server must answer /NAME with NAME.json."""
    manifest = {"name": name, "version": version}
    content = archive({"package/package.json": json.dumps(manifest),
                       "package/index.js": f"module.exports = '{version}'"})
    path = f"{name}/-/{name.split('/')[-1]}-{version}.tgz"
    put(root, path, content)
    digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
    manifest["dist"] = {"tarball": f"{url}/{path}", "integrity": f"sha512-{digest}"}
    put(root, f"{name}.json", json.dumps(
        {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}))
