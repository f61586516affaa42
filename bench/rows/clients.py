"""Real clients from start to finish, under `postern run` and directly."""

import json
import random
import shutil
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lab
from lab import packages, services

from ..figures import Goal, Sample, Table, interleave, require
from ..testbed import DOMAIN, Options, Testbed, succeeded

PACKAGES, FILES_EACH = 10, 40
REPOSITORY_FILES = 1000
FILE_SIZE = 32 * 1024
PASSES_MOST = 5
_FLAGS = {"run": f"--allow *.{DOMAIN}", "run --inspect": f"--allow *.{DOMAIN} --inspect",
          "direct": ""}


def _contents(count: int) -> dict[str, str]:
    """Text that compresses to about half."""
    return {f"{number}.txt": random.randbytes(FILE_SIZE // 2).hex() for number in range(count)}


def _pip(world: Any) -> tuple[str, int]:
    index = services.nginx(world, f"pip.{DOMAIN}")
    names = [f"package{number}" for number in range(PACKAGES)]
    for name in names:
        packages.add_wheel(index.root, name)
        [path] = (index.root / "simple" / name).iterdir()
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as wheel:
            for file, text in _contents(FILES_EACH).items():
                wheel.writestr(f"{name}_data/{file}", text)
    return (f"python3 -m pip install -q --no-cache-dir --disable-pip-version-check --target out "
            f"--index-url https://pip.{DOMAIN}/simple/ {' '.join(names)}", PACKAGES * FILES_EACH)


def _git(world: Any) -> tuple[str, int]:
    server = services.git_http(world, f"git.{DOMAIN}")
    path = services.git_repository(server.root / "app.git", _contents(REPOSITORY_FILES))
    succeeded(lab.Process(["git", "-C", path, "repack", "-adq", "--window=0"]))
    return f"git clone -q https://git.{DOMAIN}/app.git out", REPOSITORY_FILES


def _pass(postern: Any, name: str, command: str, files: int) -> Sample:
    log: Path = lab.directory("log") / "log"
    postern.own(log.parent)
    prefix = ["postern", "run", "--log", log, *_FLAGS[name].split(), "--"] if _FLAGS[name] else []
    began = time.monotonic()
    process = postern.spawn([*prefix, *command.split()])
    process.popen.wait()  # with a time limit it would poll, and add up to 50 ms
    took = time.monotonic() - began
    succeeded(process)
    output = postern.home / "out"
    arrived = sum(path.stat().st_size == FILE_SIZE for path in output.rglob("*.txt"))
    require(arrived == files, f"{command} brought {arrived} of {files} files")
    shutil.rmtree(output)
    if prefix:
        events = {json.loads(line)["event"] for line in log.read_text().splitlines()}
        require("close" in events and ("request" in events) == ("--inspect" in prefix),
                f"{name} logged only {events}")
    return Sample(took * 1e3)


def _table(options: Options, title: str, serve: Callable[[Any], tuple[str, int]]) -> Table:
    with Testbed(options) as bed, lab.Postern("user") as postern:
        command, files = serve(bed.world)
        samples = interleave(list(_FLAGS), min(options.passes, PASSES_MOST),
                             lambda name: _pass(postern, name, f"timeout 60 {command}", files))
    return Table(title, "ms", samples, [Goal("run", 1.1, "direct")])


def measure(options: Options) -> list[Table]:
    return [_table(options, "`pip install`", _pip), _table(options, "`git clone`", _git)]
