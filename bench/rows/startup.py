"""The time that `postern run -- true` takes, from exec to exit."""

import json

import lab

from ..figures import Goal, Sample, Table, interleave, require
from ..testbed import Options, Testbed, succeeded

RUNS, WARM_UPS = 20, 2
_COMMANDS = {
    "run": "postern run --allow example.test -- true",
    "run --inspect": "postern run --allow example.test --inspect -- true",
    "bubblewrap": "bwrap --unshare-net --dev-bind / / true",
}
_GOALS = [Goal("run", 2, "bubblewrap"), Goal("run --inspect", 3, "bubblewrap")]


def _pass(user: str, name: str) -> Sample:
    with lab.Postern(user) as postern:
        results = postern.home / "results.json"
        succeeded(postern.direct(["hyperfine", "-N", "-w", WARM_UPS, "-r", RUNS,
                                  "--export-json", results, _COMMANDS[name]]))
        if name != "bubblewrap":
            records = [json.loads(line) for log in postern.home.rglob("*.jsonl")
                       for line in log.read_text().splitlines()]
            stops = sum(record.get("exit_status") == 0 for record in records)
            require(stops == RUNS + WARM_UPS, f"{RUNS + WARM_UPS} runs logged {stops} stops")
        [result] = json.loads(results.read_text())["results"]
    return Sample(result["median"] * 1e3)


def measure(options: Options) -> list[Table]:
    def table(title: str, user: str) -> Table:
        samples = interleave(list(_COMMANDS), options.passes, lambda name: _pass(user, name))
        return Table(title, "ms", samples, _GOALS)

    with Testbed(options):
        tables = [table("`run -- true`", "root"), table("`run -- true`, without root", "user")]
    return tables
