"""Stand-ins for the model APIs. Asked to "do the job", the model has the agent run `sh job`, and
then streams a reply in two parts. It holds the second back until `proceed` is set."""

import itertools
import json
import subprocess
import threading

PROMPT = "do the job"
FIRST_PART, SECOND_PART = "The job is over.\n\nFirst part.\n\n", "Second part.\n"
COMMAND = "sh job"


class ModelApi:
    def __init__(self):
        self.proceed = threading.Event()
        self.tool_outputs, self.credentials, self.bodies = [], set(), []
        self._serial = itertools.count()

    def new_id(self, prefix):
        return f"{prefix}_{next(self._serial):024}"

    def __call__(self, request):
        body = request.read()
        if request.headers.get("Content-Encoding") == "zstd":
            body = subprocess.run(["zstd", "-d"], input=body, capture_output=True).stdout
        self.bodies.append(body)
        self.credentials |= {request.headers[name].removeprefix("Bearer ")
                             for name in ("Authorization", "X-Api-Key") if name in request.headers}
        request.begin(200, {"content-type": "text/event-stream"})
        for event in self.events(json.loads(body)):
            request.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        request.end()

    def parts(self, tool_output):
        """With no tool's output, the agent wants a title or the like."""
        if tool_output is None:
            yield "ok"
            return
        self.tool_outputs.append(str(tool_output))
        yield FIRST_PART
        self.proceed.wait(60)
        yield SECOND_PART


class Anthropic(ModelApi):
    def events(self, body):
        yield {"type": "message_start", "message": {
            "id": self.new_id("msg"), "type": "message", "role": "assistant", "content": [],
            "model": body["model"], "usage": {"input_tokens": 1, "output_tokens": 1}}}
        has_shell = any(tool.get("name") == "Bash" for tool in body.get("tools", []))
        results = [block["content"] for message in body["messages"] for block in message["content"]
                   if has_shell and isinstance(block, dict) and block["type"] == "tool_result"]
        calls = has_shell and not results
        if calls:
            block = {"type": "tool_use", "id": self.new_id("toolu"), "name": "Bash", "input": {}}
            deltas = [{"type": "input_json_delta",
                       "partial_json": json.dumps({"command": COMMAND})}]
        else:
            block = {"type": "text", "text": ""}
            deltas = ({"type": "text_delta", "text": part}
                      for part in self.parts(results[-1] if results else None))
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "usage": {"output_tokens": 1},
               "delta": {"stop_reason": "tool_use" if calls else "end_turn"}}
        yield {"type": "message_stop"}


class OpenAi(ModelApi):
    def events(self, body):
        response = {"id": self.new_id("resp")}
        yield {"type": "response.created", "response": response}
        results = [item["output"] for item in body["input"]
                   if item.get("type", "").endswith("_call_output")]
        wants_title = "format" in body.get("text", {})
        if not results and not wants_title:
            call = json.dumps({"cmd": COMMAND, "yield_time_ms": 30000})
            item = {"type": "custom_tool_call", "id": self.new_id("ctc"), "name": "exec",
                    "call_id": self.new_id("call"),
                    "input": f"text((await tools.exec_command({call})).output)"}
        else:
            item = {"type": "message", "id": self.new_id("msg"), "role": "assistant", "content": []}
            yield {"type": "response.output_item.added", "item": item}
            text = ""
            for part in self.parts(results[-1] if results else None):
                text += part
                yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": part}
            item["content"] = [{"type": "output_text", "text": text}]
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": response}
