"""MCP rules, with the official SDK's client and server."""

import json

import pytest

from lab.npm import node_project

pytestmark = pytest.mark.only_as("user")

URL = "https://mcp.test/mcp"
CANARY = "argument-7c1e"

SERVER = """
import fs from "node:fs"; import https from "node:https"; import crypto from "node:crypto";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
const [address, cert, key] = process.argv.slice(2), sessions = {};
async function open() {
  const server = new McpServer({ name: "lab", version: "1" }, { capabilities: { logging: {} } });
  for (const name of ["search_docs", "delete_all"])
    server.registerTool(name, {}, async () => {
      console.log("called", name);
      await server.server.ping();  // goes out on the event stream, and the client posts the answer
      return { content: [{ type: "text", text: name + " ran" }] };
    });
  server.registerResource("a", "file:///a", {}, () => ({ contents: [] }));
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: crypto.randomUUID, onsessioninitialized: id => sessions[id] = transport });
  await server.connect(transport);
  return transport;
}
https.createServer({ cert: fs.readFileSync(cert), key: fs.readFileSync(key) }, async (q, r) =>
  (sessions[q.headers["mcp-session-id"]] ?? await open()).handleRequest(q, r)).listen(443, address);
"""

CLIENT = f"""
import {{ Client }} from "@modelcontextprotocol/sdk/client/index.js";
import {{ StreamableHTTPClientTransport }}
  from "@modelcontextprotocol/sdk/client/streamableHttp.js";
let opened; const stream = new Promise(done => opened = done);
const transport = new StreamableHTTPClientTransport(new URL("{URL}"), {{
  fetch: (url, init) => fetch(url, init).finally(() => init.method == "GET" && opened()) }});
const client = new Client({{ name: "lab", version: "1" }});
await client.connect(transport); await stream;
const call = name => client.callTool({{ name, arguments: {{ q: "{CANARY}" }} }});
for (const step of [() => client.listTools(), () => call("delete_all"), () => call("search_docs"),
                    () => client.readResource({{ uri: "file:///a" }})])
  console.log(await step().then(() => "ok", error => error.message));
await transport.terminateSession(); await client.close();
"""


@pytest.fixture(scope="module")
def sdk(module_world):
    folder = node_project("mcp-sdk", server=SERVER, client=CLIENT)
    [address] = module_world.host("mcp.test")
    server = module_world.spawn(
        ["node", folder / "server.mjs", address, *module_world.ca.issue("mcp.test")],
        (address, 443))
    server.client = ["node", folder / "client.mjs"]
    return server


def test_a_denied_call_gets_an_error_and_the_session_goes_on(postern, sdk):
    before = sdk.stdout
    run = postern.run(f"--allow 'MCP {URL} tool=search_*'", sdk.client)
    listed, deleted, searched, read = run.stdout.splitlines()
    assert run.status == 0 and listed == searched == "ok"
    assert deleted.startswith("MCP error -32003: postern: denied")
    assert f"--allow 'MCP {URL} tool=delete_all'" in deleted
    assert f"--allow 'MCP {URL} method=resources/read'" in read
    assert sdk.stdout == before + "called search_docs\n"
    denials = run.find("request", decision="deny")
    assert [(each.get("tool"), each.get("mcp_method")) for each in denials] == [
        ("delete_all", None), (None, "resources/read")]
    assert run.find("request", method="GET") and run.find("request", method="DELETE")
    assert CANARY not in run.log.read_text() + run.stderr


def test_a_policy_learnt_in_audit_mode_allows_the_same_session(postern, sdk):
    learnt = postern("learn", postern.run("--audit --inspect", sdk.client).log).stdout
    policy = postern.write("policy.yaml", learnt)
    assert postern("check", "--print", "--policy", policy).stdout.split("allow:\n")[1] == "".join(
        f'  - "MCP {URL} {condition}"\n'
        for condition in ("method=resources/read", "tool=delete_all", "tool=search_docs"))
    run = postern.run(["--policy", policy, "--deny", f"MCP {URL} tool=delete_*"], sdk.client)
    assert [line[:2] for line in run.stdout.splitlines()] == ["ok", "MC", "ok", "ok"]


def call(number, name):
    return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": name}}


def test_a_batch_passes_only_whole(postern, world):
    origin = world.origin("other.test")
    batches = [[call(1, "a"), call("two", "b"), {"method": CANARY}], [call(1, "a"), call(2, "a")]]
    run = postern.run("--allow 'MCP other.test tool=a'", "; ".join(
        f"curl -sS -d '{json.dumps(batch)}' https://other.test/" for batch in batches))
    errors = json.loads(run.stdout.splitlines()[0])
    assert [(each["id"], each["error"]["code"]) for each in errors] == [
        (1, -32003), ("two", -32003)]
    assert [json.loads(each.body) for each in origin.requests] == batches[1:]
    assert run.find("request", mcp_method="other") and CANARY not in run.log.read_text()


def test_a_grant_adds_a_tool(postern, world):
    origin = world.origin("other.test")
    post = f"curl -sS -d '{json.dumps(call(1, 'b'))}' https://other.test/"
    run = postern.start("--name tools --allow 'MCP other.test tool=a'", f"{post}; read x; {post}")
    run.wait_for_output("-32003")
    assert postern("grant", "tools", "MCP other.test tool=b").status == 0
    run.send("\n")
    assert run.wait().stdout.endswith(origin.greeting) and len(origin.requests) == 1
