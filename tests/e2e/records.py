"""Made-up logs, for testing the commands that read them."""

import json

AUDITED = {"decision": "audit", "reason": "no-rule"}
ALLOWED = {"decision": "allow", "reason": "rule"}


def denied(reason="no-rule"):
    return {"decision": "deny", "reason": reason}


def record(event, **fields):
    return {"v": 1, "time": "2026-01-05T10:00:00.000Z", "seq": 1, "sandbox": "build", "id": "1f",
            "event": event} | fields


def lookup(host, **fields):
    return record("dns", host=host, **AUDITED | fields)


def connect(host, port=443, proto="tls", **fields):
    return record("connect", host=host, port=port, proto=proto, **AUDITED | fields)


def request(method, host, path, port=443, proto="tls", **fields):
    return record("request", host=host, port=port, proto=proto, method=method, path=path,
                  **AUDITED | fields)


def close(host, sent, received, port=443, proto="tls", **fields):
    return record("close", host=host, port=port, proto=proto, bytes_out=sent, bytes_in=received,
                  duration_ms=5, why="done", **fields)


def packet(addr, reason, port=80, proto="tcp", **fields):
    return record("packet", addr=addr, port=port, proto=proto, **denied(reason) | fields)


def lines(*records):
    return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in records)
