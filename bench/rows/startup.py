"""The time that `postern run -- true` takes, from exec to exit."""

import json

import lab

from ..figures import Goal, Sample, Table, interleave, require
from ..testbed import Options, Testbed, succeeded

RUNS, WARM_UPS = 20, 2
_COVERED = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf",
            "/etc/ssl/certs/ca-certificates.crt")
_COMMANDS = {
    "run": "postern run --allow example.test -- true",
    "run --inspect": "postern run --allow example.test --inspect -- true",
    "bubblewrap": "bwrap --unshare-net --dev-bind / / true",
    "run --agent": "postern run --agent claude-code -- true",
    "bubblewrap, same mounts":
        "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /dev/shm --tmpfs /tmp "
        "--tmpfs /var/tmp --tmpfs /run --bind {home} {home} --bind {project} {project} "
        "--bind {project}/.git {project}/.git "
        + "".join(f"--ro-bind {path} {path} " for path in _COVERED) + "true",
}
_GOALS = [Goal("run", 2, "bubblewrap"), Goal("run --agent", 3, "bubblewrap, same mounts")]


def _pass(name: str) -> Sample:
    with lab.Postern("user") as postern:
        results, project = postern.home / "results.json", postern.home / "project"
        succeeded(postern.direct(["git", "init", "-q", project]))
        succeeded(postern.direct(
            ["hyperfine", "-N", "-w", WARM_UPS, "-r", RUNS, "--export-json", results,
             _COMMANDS[name].format(home=postern.home, project=project)],
            cwd=project, env={"ANTHROPIC_API_KEY": "sk-ant-" + "0123456789" * 4}))
        if name.startswith("run"):
            records = [json.loads(line) for log in postern.home.rglob("*.jsonl")
                       for line in log.read_text().splitlines()]
            stops = sum(record.get("exit_status") == 0 for record in records)
            require(stops == RUNS + WARM_UPS, f"{RUNS + WARM_UPS} runs logged {stops} stops")
        [result] = json.loads(results.read_text())["results"]
    return Sample(result["median"] * 1e3)


def measure(options: Options) -> list[Table]:
    with Testbed(options):
        samples = interleave(list(_COMMANDS), options.passes, lambda name: _pass(name))
    return [Table("Running `true`, without root", "ms", samples, _GOALS)]
