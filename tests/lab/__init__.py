"""A sealed network for tests, the demo and benchmarks. docs/testing.md describes it."""

from .dns import NXDOMAIN, REFUSED, SERVFAIL, SILENCE
from .network import (DEAD, DEAD6, HOST, HOST6, INTERNAL, INTERNAL6, METADATA, PUBLIC, PUBLIC6,
                      RESOLVER, bracketed)
from .origin import Origin
from .postern import REPOSITORY, Postern, free_port, python
from .process import Process, proc_status
from .seal import UID, USER, directory, enter, give_to_user, has_root
from .waiting import wait_until
from .world import World

__all__ = [
    "DEAD", "DEAD6", "HOST", "HOST6", "INTERNAL", "INTERNAL6", "METADATA", "NXDOMAIN", "PUBLIC",
    "PUBLIC6", "REFUSED", "REPOSITORY", "RESOLVER", "SERVFAIL", "SILENCE", "UID", "USER", "Origin",
    "Postern", "Process", "World", "bracketed", "directory", "enter", "free_port", "give_to_user",
    "has_root", "proc_status", "python", "wait_until",
]
