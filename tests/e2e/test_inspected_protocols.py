"""Real servers behind inspection: nginx, nghttpd, git, gRPC and WebSocket."""

import os

import pytest

import lab
from lab import services

GIT = "git -c user.name=test -c user.email=test@example.test"
CLONE_ONLY = ("--allow 'GET https://git.test/acme/app.git/info/refs' "
              "--allow 'POST https://git.test/acme/app.git/git-upload-pack'")


@pytest.mark.parametrize("version", ["1.1", "2"])
@pytest.mark.parametrize("start", [
    services.nginx, lambda *where: services.nginx(*where, http2=False), services.nghttpd,
], ids=["nginx", "nginx-http1", "nghttpd"])
def test_a_file_from_a_real_server(postern, world, start, version):
    content = os.urandom(3 << 20)
    (start(world, "example.test").root / "file").write_bytes(content)
    run = postern.run("--allow 'GET example.test/file'",
                      f"curl -sS --http{version} https://example.test/file")
    assert run.output == content


def commits(repository):
    return lab.Process(["git", "-C", repository, "rev-list", "--count", "main"]).wait().stdout


def test_one_repository_can_be_cloned_and_nothing_else(postern, world):
    server = services.git_http(world, "git.test", "acme/app.git", "acme/other.git")
    run = postern.run(CLONE_ONLY, f"""
        git clone -q https://git.test/acme/app.git && cat app/README
        git clone -q https://git.test/acme/other.git || echo no other
        cd app && {GIT} commit -q --allow-empty -m change && git push -q || echo no push""")
    assert run.stdout == "hello from git\nno other\nno push\n"
    assert run.find("request", path="/acme/app.git/git-receive-pack", decision="deny")
    assert commits(server.root / "acme/app.git") == "1\n"
    assert not any("other.git" in line for line in server.served())


@pytest.mark.only_as("user")
def test_a_push_of_100_mib(postern, world):
    server = services.git_http(world, "git.test", "acme/app.git")
    lab.Process(["git", "-C", server.root / "acme/app.git", "config", "core.compression", 0]).wait()
    run = postern.run("--allow 'GET,POST https://git.test/acme/app.git/**'", f"""
        git clone -q -c core.compression=0 https://git.test/acme/app.git && cd app &&
        head -c 100M /dev/zero >large && git add large && {GIT} commit -qm large && git push -q""")
    assert run.status == 0
    assert commits(server.root / "acme/app.git") == "2\n"
    assert run.one("stop")["totals"]["bytes_out"] > 100 << 20


GRPC_SERVER = """
import concurrent.futures, grpc, sys
def erase(request, context):
    print("erased", flush=True)
    return b""
server = grpc.server(concurrent.futures.ThreadPoolExecutor(4))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("lab.Chat", {
    "Shout": grpc.stream_stream_rpc_method_handler(lambda said, _: (s.upper() for s in said)),
    "Fail": grpc.unary_unary_rpc_method_handler(
        lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")),
    "Erase": grpc.unary_unary_rpc_method_handler(erase)})])
certificate, key = (open(path, "rb").read() for path in sys.argv[2:])
server.add_secure_port(sys.argv[1] + ":443", grpc.ssl_server_credentials([(key, certificate)]))
server.start()
server.wait_for_termination()
"""

GRPC_CLIENT = """
import grpc, queue
channel = grpc.secure_channel("grpc.test:443", grpc.ssl_channel_credentials())
outgoing = queue.Queue()
replies = channel.stream_stream("/lab.Chat/Shout")(iter(outgoing.get, None), timeout=20)
for word, method in [(b"one", "Fail"), (b"two", "Erase"), (b"three", None)]:
    outgoing.put(word)
    print(next(replies).decode())
    if method:
        print(channel.unary_unary("/lab.Chat/" + method).future(b"", timeout=20).code().name)
outgoing.put(None)
print(list(replies), replies.code().name)
"""


def test_a_grpc_stream_goes_on_while_one_method_is_denied(postern, world):
    [address] = world.host("grpc.test")
    server = world.spawn(
        lab.python(GRPC_SERVER, address, *world.ca.issue("grpc.test")), (address, 443))
    run = postern.run("--allow grpc.test --deny grpc.test/lab.Chat/Erase", lab.python(GRPC_CLIENT))
    assert run.stdout.splitlines() == [
        "ONE", "NOT_FOUND", "TWO", "PERMISSION_DENIED", "THREE", "[] OK"]
    assert server.stdout == ""


WEBSOCKET_SERVER = """
import asyncio, ssl, sys, websockets
async def shout(socket):
    print("opened", flush=True)
    await socket.send("welcome")
    async for message in socket:
        await socket.send(message.upper())
async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[2:])
    await websockets.serve(shout, sys.argv[1], 80)
    await websockets.serve(shout, sys.argv[1], 443, ssl=context)
    await asyncio.Future()
asyncio.run(main())
"""

WEBSOCKET_CLIENT = """
import asyncio, sys, websockets
async def main():
    async with websockets.connect(sys.argv[1], compression=None) as socket:
        print(await socket.recv())
        for message in ("short", "long" * 200000):
            await socket.send(message)
            assert await socket.recv() == message.upper()
    print(socket.close_code)
asyncio.run(main())
"""


@pytest.fixture(scope="module")
def websocket_server(module_world):
    [address] = module_world.host("chat.test")
    return module_world.spawn(
        lab.python(WEBSOCKET_SERVER, address, *module_world.ca.issue("chat.test")), (address, 443))


@pytest.mark.only_as("user")
@pytest.mark.parametrize("scheme", ["ws", "wss"])
@pytest.mark.parametrize("flags, allowed", [
    ("--allow chat.test --inspect", True), ("--allow 'WEBSOCKET chat.test/room'", True),
    ("--allow 'GET chat.test/room'", False), ("--allow chat.test/room", False),
])
def test_a_websocket_needs_its_own_method(postern, websocket_server, scheme, flags, allowed):
    before = websocket_server.stdout.count("opened")
    run = postern.run(flags, lab.python(WEBSOCKET_CLIENT, f"{scheme}://chat.test/room"))
    assert run.stdout == ("welcome\n1000\n" if allowed else "")
    assert run.one("request", websocket=True, decision="allow" if allowed else "deny")
    assert websocket_server.stdout.count("opened") - before == allowed
