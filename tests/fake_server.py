"""A loopback server that speaks OpenAI's chat protocol, counts calls and misbehaves on demand."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(body, text, **more):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    head = {"id": "c", "object": "chat.completion", "created": 0, "model": body.get("model")}
    return head | {"choices": [choice], "usage": usage} | more


def refusing(status, message="no", **more):
    return status, {"error": {"message": message, **more}}, {}


class FakeServer:
    """Set `reply` to a function of the request's body.

    It returns the answer's text, a whole response, or `(status, body, headers)`. By default the server
    echoes the last message. `calls` has each request's `path`, `body`, `headers`, `status`, `start`
    and `end`.
    """

    def __init__(self, port=0):
        self.calls, self._closed = [], threading.Event()
        self.reply = lambda body: body["messages"][-1]["content"]
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send(200, {"object": "list", "data": []}, {})

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                call = {"body": body, "headers": self.headers, "path": self.path, "status": None}
                call["start"] = time.monotonic()
                outer.calls.append(call)
                reply = outer.reply(body)
                if not isinstance(reply, tuple):
                    reply = (200, completion(body, reply) if isinstance(reply, str) else reply, {})
                call.update(status=reply[0], end=time.monotonic())
                self.send(*reply)

            def send(self, status, data, headers):
                raw = data if isinstance(data, bytes) else json.dumps(data).encode()
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in ({"Content-Type": "application/json"} | headers).items():
                        self.send_header(name, value)
                    self.send_header("Content-Length", str(len(raw)))
                    self.end_headers()
                    self.wfile.write(raw)

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._http = Server(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def answered(self):
        """The calls that would have been paid for."""
        return [call for call in self.calls if call["status"] == 200]

    def stall(self):
        """A reply that does not come while the test lasts."""
        self._closed.wait()
        return refusing(504)

    def close(self):
        self._closed.set()
        self._http.shutdown()
        self._http.server_close()
