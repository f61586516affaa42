"""Container images made from this machine's own programs, since the lab reaches no registry."""

import hashlib
import io
import json
import re
import subprocess
import tarfile
from pathlib import Path

ARCHITECTURE = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
APPLETS = "cat cp head mv sh sleep true".split()
LINKS = {"var/run": "/run"} | {f"bin/{name}": "busybox" for name in APPLETS}


def with_libraries(program, at):
    """{path in the image: path here} for a program and all that it loads."""
    listing = subprocess.check_output(["ldd", program], text=True)
    return {at: program} | {path: path for path in re.findall(r"(/\S+) \(0x", listing)}


def _archive(files, links=()):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name.lstrip("/"))
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name in links:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, links[name]
            archive.addfile(entry)
    return out.getvalue()


def image(name, files, entrypoint):
    """An archive as `docker save` writes it: busybox, and `files`."""
    files = files | {"/bin/busybox": "/bin/busybox"}
    layer = _archive({at: Path(path).read_bytes() for at, path in files.items()}, LINKS)
    config = {
        "architecture": ARCHITECTURE, "os": "linux",
        "config": {"Entrypoint": entrypoint, "Env": ["PATH=/usr/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    return _archive({"manifest.json": json.dumps(manifest).encode(),
                     "config.json": json.dumps(config).encode(), "layer.tar": layer})
