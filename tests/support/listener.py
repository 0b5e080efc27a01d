"""Loopback servers that stand in for a model provider, an application or a webhook's receiver."""

import json
import select
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

KEY = "sk-provider-0123456789"
CONNECTIONS = "/api/public/llm-connections"


@dataclass
class Answer:
    body: Any = ""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def having(self, **fields):
        return Answer(self.body | fields, self.status, self.headers)


@dataclass
class Received:
    path: str
    headers: Any
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


class Listener(ThreadingHTTPServer):
    """Gives the answers of `script` in order, and then those of `respond`."""

    request_queue_size = 256

    def __init__(self, tls=None, handler=None):
        super().__init__(("127.0.0.1", 0), handler or _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.script, self.respond = [], [], lambda request: Answer({})
        self.busy = self.most_busy = 0
        self.lock, self.closing = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, client_address):
        """A client that was killed, or that hung up on purpose."""

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        server = self.server
        request = Received(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        with server.lock:
            server.requests.append(request)
            answer = server.script.pop(0) if server.script else None
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        answer = answer or server.respond(request)
        with server.lock:
            server.busy -= 1
        is_text = isinstance(answer.body, str)
        body = (answer.body if is_text else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        headers = {
            "Content-Type": "text/plain; charset=utf-8" if is_text else "application/json",
            "Content-Length": len(body),
        }
        for name, value in (headers | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Proxy(Listener):
    """Tunnels every CONNECT to the loopback server `target`, and answers plain requests itself."""

    def __init__(self, target, tls=None):
        super().__init__(tls, _TunnelHandler)
        self.target = target


class _TunnelHandler(_Handler):
    def do_CONNECT(self):
        if self.server.script:
            return self.do_POST()
        self.server.requests.append(Received(self.path, self.headers, b""))
        self.close_connection = True
        with socket.create_connection(self.server.target.server_address) as onward:
            self.send_response(200)
            self.end_headers()
            other = {self.connection: onward, onward: self.connection}
            while not self.server.closing.is_set():
                for source in select.select(list(other), [], [], 0.05)[0]:
                    if not (data := source.recv(65536)):
                        return None
                    other[source].sendall(data)
        return None


def chat(content, *, finish="stop", usage=True, model="gpt-4o-mini-2024-07-18", **message):
    """OpenAI's chat completion object."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, "refusal": None} | message,
        "finish_reason": finish,
    }
    counts = {"usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}} if usage else {}
    return Answer(
        {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model, "choices": [choice]} | counts
    )


def verdict(score, reasoning="Because.", **options):
    return chat(json.dumps({"reasoning": reasoning, "score": score}), **options)


def claude(*blocks, stop="end_turn"):
    """Anthropic's message object."""
    usage = {"input_tokens": 1000, "output_tokens": 100}
    return Answer(
        {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "claude-haiku-4-5",
            "content": blocks,
            "stop_reason": stop,
            "usage": usage,
        }
    )


def response(*items, status="completed", **fields):
    """OpenAI's response object. Text stands for a message with that text."""
    output = [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": item, "annotations": []}]}
        if isinstance(item, str)
        else item
        for item in items
    ]
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    head = {"id": "resp_1", "object": "response", "model": "gpt-4o-mini-2024-07-18", "status": status}
    return Answer(head | {"error": None, "incomplete_details": None, "output": output, "usage": usage} | fields)


def claude_failure(status, kind, message, error_code=None):
    details = {"details": {"error_code": error_code}} if error_code else {}
    return Answer({"type": "error", "error": {"type": kind, "message": message} | details}, status)


def gemini_failure(status, name, message, *details):
    """Its OpenAI-compatible API puts the error in a list."""
    return Answer([{"error": {"code": status, "message": message, "status": name, "details": details}}], status)


def router_failure(status, message, **metadata):
    """OpenRouter's."""
    return Answer({"error": {"code": status, "message": message, "metadata": metadata}}, status)


def failure(status, message="Something went wrong.", code=None, **headers):
    error = {"message": message, "type": code or "invalid_request_error", "param": None, "code": code}
    return Answer({"error": error}, status, {name.replace("_", "-"): value for name, value in headers.items()})


class Provider(Listener):
    def __init__(self):
        super().__init__()
        self.respond = lambda request: verdict(True)

    def connect(self, api, **fields):
        body = {
            "provider": "local",
            "adapter": "openai",
            "secretKey": KEY,
            "baseURL": f"{self.url}/v1",
            "customModels": ["gpt-4o-mini"],
        }
        return api.call("PUT", CONNECTIONS, body | fields)

    @property
    def prompts(self):
        return [request.body["messages"][-1]["content"] for request in self.requests]
