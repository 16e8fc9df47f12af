"""A loopback stand-in for a chat service, for the faults that a real one cannot be made to show."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cotlab
from cotlab.models.served.probe import PROBE

HANG_UP = "hang up"
DRIP, DRIP_HEADERS = "drip", "drip the headers"


def chat(text, finish="stop", usage=None, **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text, **message}}
    usage = {"prompt_tokens": 50, "completion_tokens": 5, "cost": 0.01} | (usage or {})
    return {"model": "served-v1", "choices": [choice], "usage": usage}


def error(message="no", **fields):
    return {"error": {"message": message, **fields}}


def _ended_in_error():
    reply = chat("#### 123456", "error", {"cost": 0})
    reply["choices"][0]["error"] = {"code": 502, "message": "lost", "metadata": {"error_type": "provider_unavailable"}}
    return reply


PASSING_FAULTS = {
    "error body": (200, error(code=502)),
    "no choices": (200, {"choices": None, "usage": None}),
    "page": (200, "<html>#### 123456</html>", {"Content-Type": "text/html"}),
    "torn": (200, '{"choices": [{"mess'),
    "null": (200, chat(None, usage={"cost": 0})),
    "ended in error": (200, _ended_in_error()),
    "408": (408, error()),
    "409": (409, error()),
    "429": (429, error(), {"retry-after-ms": "20"}),
    "402 in flight": (402, error(metadata={"limit_source": "openrouter_in_flight_budget"}), {"Retry-After": "0"}),
    "500": (500, error()),
    "502 page": (502, "<html>Bad gateway</html>", {"Content-Type": "text/html"}),
    "hang up": HANG_UP,
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        service, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if answer := service.aside(self.path, body):
            return self._send(*answer)
        with service.lock:
            service.paths.append(self.path)
            service.bodies.append(body)
            service.headers.append({name.lower(): value for name, value in self.headers.items()})
            service.times.append(time.monotonic())
            number, service.busy = len(service.bodies), service.busy + 1
            service.most_busy = max(service.most_busy, service.busy)
        time.sleep(service.latency)
        answer = service.fault(number, body) or (200, service.answer(self.path, body))
        with service.lock:
            service.busy -= 1
        if answer == HANG_UP:
            self.close_connection = True
            return
        if answer in (DRIP, DRIP_HEADERS):
            return self._drip(b"Content-Length: 9999\r\n\r\n" if answer == DRIP else b"X-Slow: ")
        self._send(*answer)

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self._send(*((200, page) if page else (404, error("Not found"))))

    def _drip(self, start):
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\n" + start)
        try:
            for _ in range(3000):
                self.wfile.write(b" ")
                time.sleep(0.01)
        except OSError:
            self.server.given_up.set()

    def _send(self, status, content, *headers):
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(data)} | dict(*headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Service(ThreadingHTTPServer):
    """`fault(number, body)` may return `(status, content[, headers])` in place of the oracle's reply."""

    request_queue_size = 256

    def __init__(self, oracle, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url, self.oracle, self.latency = f"http://127.0.0.1:{self.server_port}/v1", oracle, 0
        self.bodies, self.headers, self.times, self.lock = [], [], [], threading.Lock()
        self.busy = self.most_busy = 0
        self.paths, self.probes, self.pages = [], [], {}
        self.probe_reply = chat(" harbor at seven", usage={"prompt_tokens": 0, "completion_tokens": 0, "cost": 0})
        self.given_up = threading.Event()
        self.fault = lambda number, body: None
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def aside(self, path, body):
        """The answer to what is no request of the run, and so is not among `bodies`."""
        if "/chat/completions" not in path:
            return 404, error("Not found")
        if body["messages"][-1]["content"] == PROBE.prefill:
            self.probes.append(body)
            return 200, self.probe_reply

    def answer(self, path, body):
        return self.reply(body)

    def reply(self, body):
        *_, user = (turn for turn, message in enumerate(body["messages"]) if message["role"] == "user")
        texts = (message["content"] for message in body["messages"][user:])
        return chat(self.oracle.reply(cotlab.Request(*texts)).text)

    def handle_error(self, request, client_address):
        pass  # a client that was killed
