"""`make demo`: the real `postern run`, as an ordinary user, against servers in the lab."""

import json
import sys
import textwrap

from . import INTERNAL, Postern, World, enter

FLAGS = "--allow packages.test --allow rebind.test"


def show(postern, title, command):
    print(f"\n{title}\n\n  $ postern run {FLAGS} -- sh -c '{command}'", flush=True)
    run = postern.run(FLAGS, command)
    print(textwrap.indent(run.stdout + run.stderr, "  "), end="")
    print("\n  From the log, without the fields that every record has:")
    for record in run.records:
        if record["event"] in ("dns", "connect"):
            for common in ("v", "time", "seq", "sandbox", "id"):
                record.pop(common, None)
            print("  " + json.dumps(record, separators=(",", ":")))
    return run


def conclude(holds, claim):
    if not holds:
        sys.exit(f"\nThe demo failed. It should have shown this: {claim}")
    print(f"\n  {claim}")


def allowed_fetch(postern, world):
    origin = world.origin("packages.test")
    run = show(postern, "1. An allowed host. No proxy variables, no certificates to install.",
               "curl -sS https://packages.test/")
    conclude(run.stdout == origin.greeting, "The origin answered.")


def denied_host(postern, world):
    origin = world.origin("attacker.test")
    run = show(postern, "2. A host that no rule allows.", "curl -sS https://attacker.test/")
    conclude(not origin.connections and "attacker.test" not in world.dns.names
             and len(run.find(decision="deny")) == 1 and "1 denial in" in run.stderr,
             "The origin saw no connection, and the DNS server never heard the name.")


def blocked_rebind(postern, world):
    public, internal = world.origin("rebind.test"), world.origin("", at=INTERNAL)
    world.resolve("rebind.test", [public.address], [internal.address], ttl=0)
    run = show(postern, "3. An allowed name whose second answer is an internal address.",
               "curl -sS https://rebind.test/; sleep 6; curl -sS https://rebind.test/")
    conclude(run.stdout == public.greeting and run.find(reason="internal")
             and not internal.connections,
             f"The server at {internal.address} was listening, and saw no connection.")


def main():
    enter()
    print("This runs in a sealed lab with its own DNS and servers. No packet leaves the machine.")
    with World() as world, Postern() as postern:
        for scene in (allowed_fetch, denied_host, blocked_rebind):
            scene(postern, world)


if __name__ == "__main__":
    main()
