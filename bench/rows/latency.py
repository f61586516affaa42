"""How long a small message takes through a tunnel, on a quiet flow and just after bulk."""

from .. import load, proxies
from ..figures import Goal, Sample, Table, interleave
from ..load import Work
from ..subject import BASELINE, GATEWAY, Setup
from ..testbed import MIB, TUNNEL_HOST, Options, Testbed

_ECHO = Work("echo", TUNNEL_HOST, clients=1)
_EVENT = Work("event", TUNNEL_HOST, clients=1, down=4 * MIB)


def measure(options: Options) -> list[Table]:
    names = options.chosen((GATEWAY, BASELINE, "haproxy", "nginx"))
    with Testbed(options) as bed:
        subjects = {name: proxies.start(bed, name, Setup()) for name in names}

        def median_us(name: str, work: Work) -> Sample:
            with load.prepared(bed, subjects[name], work, options.seconds / 2) as ready:
                return Sample(ready.run().p50_ms * 1e3)

        echoes = interleave(names, options.passes, lambda name: median_us(name, _ECHO))
        events = interleave(names, options.passes, lambda name: median_us(name, _EVENT))
    return [Table("Round trip of a small message", "µs", echoes, [Goal(GATEWAY, 1.1, "haproxy")]),
            Table("An event just after bulk, one way", "µs", events, [Goal(GATEWAY, 2000)])]
