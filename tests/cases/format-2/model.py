"""The project's model server. It is a managed runtime, so stored replies do not depend on its port.

It adds each request to requests.log. It refuses a prompt with the text in REFUSE, and stalls on that in STALL.
"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CAPITALS = {"Poland": "Warsaw", "Namibia": "Windhoek", "Colombia": "Bogotá"}


def message(body, prompt):
    if body["model"] == "judge":
        return {"content": "Wrong city. FAIL" if "Paris" in json.dumps(body) else "PASS"}
    if body["messages"][-1]["role"] == "tool":
        return {"content": f"The tool says {prompt}."}
    country = next((name for name in CAPITALS if name in prompt), None)
    if body.get("tools"):
        function = {"name": "capital", "arguments": json.dumps({"country": country})}
        return {"content": None, "tool_calls": [{"id": "call-1", "type": "function", "function": function}]}
    if prompt.startswith("Double"):
        return {"content": f"Answer: {int(prompt.split()[1]) * (2 if body['model'] == 'large' else 3)}"}
    if "\nA. " in prompt:
        return {"content": next(line for line in prompt.splitlines() if line.endswith(CAPITALS[country]))}
    if body["model"] == "small" and country != "Poland":
        return {"content": "It is Paris."}
    return {"content": f"It is {CAPITALS[country]}.", "reasoning_content": "I know this one."}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, {"object": "list", "data": []})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["messages"][-1]["content"]
        with open("requests.log", "a", encoding="utf-8") as log:
            log.write(json.dumps(body) + "\n")
        if os.environ.get("STALL", "\0") in prompt:
            threading.Event().wait()
        if os.environ.get("REFUSE", "\0") in prompt:
            return self.send(503, {"error": {"message": "overloaded"}})
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message(body, prompt)}}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        head = {"id": "c", "object": "chat.completion", "created": 0, "model": body["model"]}
        self.send(200, head | {"choices": [choice], "usage": usage, "hints": os.environ.get("HINTS") == "true"})

    def send(self, status, data):
        raw = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(raw)))
        self.end_headers()
        self.wfile.write(raw)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
