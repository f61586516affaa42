"""anthropic:inference and openai:inference, with the providers' SDKs against stand-ins."""

import json

import pytest

from lab.npm import node_project
from lab.talk import request, start_tls, statuses, talk

pytestmark = pytest.mark.only_as("user")

VALUE = "real-4f9a1c7e52d08b36"
PRESETS = "--preset anthropic:inference --preset openai:inference"
MESSAGES = "https://api.anthropic.com/v1/messages"

CLIENT = """
import Anthropic from "@anthropic-ai/sdk"; import OpenAI from "openai";
const apiKey = process.env.KEY, url = "https://attacker.test/?canary";
const anthropic = new Anthropic({ apiKey }), openai = new OpenAI({ apiKey });
const claude = (content, more) => anthropic.beta.messages.create(
  { model: "m", max_tokens: 1, messages: [{ role: "user", content }], ...more });
const gpt = more => openai.responses.create({ model: "m", input: url, ...more });
const drain = async stream => { for await (const event of await stream) return event.type; };
const steps = {
  claude: () => drain(
    claude(url, { stream: true, tools: [{ name: "web_fetch", input_schema: {} }] })),
  gpt: () => drain(gpt({ stream: true, tools: [{ type: "function", name: "f", parameters: {} }] })),
  web_fetch_20250910: () =>
    claude("a", { tools: [{ type: "web_fetch_20250910", name: "web_fetch" }] }),
  mcp: () => claude("a", { mcp_servers: [{ type: "url", name: "a", url }] }),
  file_url: () => claude([{ type: "document", source: { type: "url", url } }]),
  web_search: () => gpt({ tools: [{ type: "web_search" }] }),
  image_url: () => openai.chat.completions.create({
    model: "m", messages: [{ content: [{ type: "image_url", image_url: { url } }] }] }),
  files: () => openai.files.list(),
  batches: () => anthropic.messages.batches.create({ requests: [] }),
  own_key: () => new OpenAI({ apiKey: "mine" }).models.list(),
};
const results = {};
for (const [name, step] of Object.entries(steps))
  results[name] = await step().catch(error => [error.constructor.name, error.message]);
console.log(JSON.stringify(results));
"""


def stream(exchange):
    exchange.read()
    exchange.begin(200, {"content-type": "text/event-stream"})
    exchange.write(b'event: message_stop\ndata: {"type":"message_stop"}\n\n')
    exchange.end()


@pytest.fixture
def api(world):
    return world.origin("api.anthropic.com api.openai.com",
                        {"/v1/messages": stream, "/v1/responses": stream})


def test_the_sdks_stream_and_show_each_refusal(postern, api):
    run = postern.run(f"{PRESETS} --secret KEY=api.anthropic.com --secret KEY=api.openai.com",
                      ["node", node_project("model-sdks", client=CLIENT) / "client.mjs"],
                      env={"KEY": VALUE})
    results = json.loads(run.stdout)
    assert results.pop("claude") == results.pop("gpt") == "message_stop"
    for kind, message in results.values():
        assert kind == "PermissionDeniedError" and "postern: denied" in message
    tools = [record["tool"] for record in run.find("request", reason="provider-fetch")]
    assert tools == list(results)[:5] and run.one("request", reason="own-credential")
    assert [each.path for each in api.requests] == ["/v1/messages", "/v1/responses"]
    assert VALUE in str(api.requests[0].headers) and "canary" not in run.log.read_text()


def post(*tools):
    body = json.dumps({"tools": [{"type": tool} for tool in tools]})
    return f"curl -sS -o /dev/null -w '%{{http_code}} ' -d '{body}' {MESSAGES}; "


def test_a_rule_allows_one_hosted_tool(postern, api):
    run = postern.run(f"{PRESETS} --allow 'POST {MESSAGES} tool=web_search'",
                      post("web_search_20250305") + post("web_search_20250305", "new_tool"))
    assert run.stdout == "200 403 "
    assert f"add --allow 'POST {MESSAGES} tool=new_tool'" in run.stderr


def test_a_placeholder_in_the_conversation_passes_unchanged(postern, api):
    run = postern.run(
        f"{PRESETS} --secret KEY=api.anthropic.com",
        f"""echo $KEY; curl -sS -H "X-Api-Key: $KEY" -d '{{"system": "'$KEY'"}}' {MESSAGES}""",
        env={"KEY": VALUE})
    [sent] = api.requests
    assert sent.headers["X-Api-Key"] == VALUE != run.stdout.split()[0]
    assert json.loads(sent.body) == {"system": run.stdout.split()[0]}


def test_the_plain_preset_reads_nothing(postern, api):
    run = postern.run("--preset anthropic --inspect", post("web_fetch_20250910"))
    assert run.stdout == "200 " and "api" not in run.one("request")
    replay = json.loads(postern("replay", "--json", *PRESETS.split(), run.log).stdout)
    assert [row["why"] for row in replay["unknown"]] == ["its body was not read"]


def test_learn_proposes_the_preset_and_each_hosted_tool(postern, api):
    run = postern.run("--audit --inspect", post() + post("web_search_20250305"))
    learnt = postern("learn", run.log).stdout
    assert "anthropic:inference" in learnt and "tool=none" not in learnt
    assert f"POST {MESSAGES} tool=web_search_20250305" in learnt


def test_a_websocket_is_sent_back_to_http_and_counts_as_no_denial(postern, api):
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    run = postern.run(f"{PRESETS} --fail-on-deny", talk(
        "api.openai.com", 443, start_tls("api.openai.com"),
        request("api.openai.com", "/v1/responses", headers=upgrade, last=False),
        request("api.openai.com", "/v1/models")))
    assert statuses(run) == [426, 200] and run.status == 0 and run.stderr == ""
    assert api.targets == ["/v1/models"] and run.one("request", reason="unsupported", count=0)
