"""Gives mitmproxy an allowlist and an access log."""

import os
import time
from typing import Any

SUFFIX = "." + os.environ["ALLOWED_DOMAIN"]
LOG = open(os.environ["ACCESS_LOG"], "a", buffering=1)


def _judge(flow: Any, allowed: bool) -> None:
    asked = flow.request
    print(time.time(), asked.method, asked.host, asked.path, allowed, file=LOG)
    if not allowed:
        flow.kill()


def http_connect(flow: Any) -> None:
    asked = flow.request
    _judge(flow, asked.host.endswith(SUFFIX))


def request(flow: Any) -> None:
    asked = flow.request
    _judge(flow, asked.host.endswith(SUFFIX) and asked.method == "GET"
           and asked.path.startswith("/files/"))
