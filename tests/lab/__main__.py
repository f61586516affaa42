"""`python3 -m lab [COMMAND...]`: a shell or a command on the lab's host, for trying things out."""

import subprocess
import sys

from . import INTERNAL, METADATA, PUBLIC, PUBLIC6, World, enter, postern

enter()
postern.binary()
with World() as world:
    world.origin("example.test *.example.test other.test", at=[PUBLIC, PUBLIC6])
    world.origin("internal.test", at=INTERNAL)
    world.origin("metadata.test", at=METADATA)
    world.serve("echo.test", 7)
    sys.exit(subprocess.call(sys.argv[1:] or ["bash", "--norc"]))
