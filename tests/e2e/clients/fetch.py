"""As fetch.go. The first argument is the client to use: a function below."""

import json
import subprocess
import sys


def with_requests(host, steps):
    import requests
    with requests.Session() as session:
        for method, path, size, _ in steps:
            try:
                reply = session.request(method, f"https://{host}{path}", data=bytes(size),
                                        timeout=20)
                yield f"{reply.status_code} {reply.text} [{reply.headers.get('x-odd')}]"
            except requests.RequestException:
                yield "error"


def with_grpc(host, steps):
    import grpc
    with grpc.secure_channel(f"{host}:443", grpc.ssl_channel_credentials()) as channel:
        for _, path, size, _ in steps:
            try:
                yield f"200 {channel.unary_unary(path)(bytes(size), timeout=20).decode()}"
            except grpc.RpcError as error:
                yield error.code().name


def with_curl(host, steps, version="--http2"):
    words = []
    for number, (method, path, size, expects) in enumerate(steps):
        with open(f"body{number}", "wb") as body:
            body.truncate(size)
        words += ["-:", "-sm20", version, f"https://{host}{path}", "-w",
                  "|%{exitcode}|%{http_code}|%{http_version} [%header{x-odd}]\\n",
                  "-HExpect: 100-continue" if expects else "-HExpect:"]
        words += {"POST": ["--data-binary", f"@body{number}"], "HEAD": ["-Io/dev/null"]}.get(
            method, [])
    output = subprocess.run(["curl", *words[1:]], stdout=subprocess.PIPE, text=True).stdout
    for line in output.splitlines():
        body, failure, status, rest = line.split("|")
        yield "error" if int(failure) else f"{status} {body} {rest}"


def with_curl_http1(host, steps):
    return with_curl(host, steps, "--http1.1")


if __name__ == "__main__":
    client = globals()[f"with_{sys.argv[1]}"]
    print(json.dumps({name: list(client(f"{name}.odd.test", steps))
                      for name, steps in json.loads(sys.argv[2]).items()}))
