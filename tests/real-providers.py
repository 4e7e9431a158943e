#!/usr/bin/env python3
"""Runs every bundled provider against aimock, a mock of their services that others wrote.

Usage: tests/real-providers.py [BINARY]. It needs Node and npm, and starts the mock on a
loopback port.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "target/debug/triggerfish"
KEY = "not-a-real-key"
# For each: the component, the path of its base URL, its other settings, and the path it must call.
PROVIDERS = {
    "local": ("local", "/v1", {}, "/v1/chat/completions"),
    "anthropic": ("anthropic", "/v1", {}, "/v1/messages"),
    "chat": ("openai", "/v1", {}, "/v1/chat/completions"),
    "responses": ("openai", "/v1", {"api": "responses"}, "/v1/responses"),
    "google": ("google", "/v1beta", {}, "/v1beta/models/mock:streamGenerateContent"),
    "openrouter": ("openrouter", "/api/v1", {}, "/api/v1/chat/completions"),
}

GREETING = "Grüß dich, 世界 🐟"
STORY = "Once there was a fish that kept a gate, and it let nothing through unasked."
ERRAND = "Look up Acme and Initech."
REPORT = "I have looked them up."


def fixtures():
    def calls(tool, argument, *values):
        made = [{"name": tool, "arguments": json.dumps({argument: value})} for value in values]
        return {"toolCalls": made, "reasoning": "A tool will know."}

    # The first that matches answers. From "ready" on, they are what `component test` asks.
    answers = [
        ({"hasToolResult": True}, {"content": REPORT}),
        ({"userMessage": ERRAND}, calls("lookup_customer", "name", "Acme", "Initech")),
        ({"userMessage": "Tell a story."}, {"content": STORY, "reasoning": "Fish will do."}),
        ({"userMessage": "ready"}, {"content": "ready"}),
        ({"userMessage": "Repeat exactly"}, {"content": GREETING}),
        ({"userMessage": "Lisbon and for Oslo"}, calls("weather", "city", "Lisbon", "Oslo")),
        ({"userMessage": "Lisbon"}, calls("weather", "city", "Lisbon")),
    ]
    usage = {"prompt_tokens": 30, "completion_tokens": 7}
    return [{"match": match, "response": {**answer, "usage": usage}} for match, answer in answers]


@contextmanager
def aimock():
    folder = shutil.copytree(
        ROOT / "tests/peers", scratch / "peers", ignore=shutil.ignore_patterns("node_modules")
    )
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=folder, check=True)
    (folder / "fixtures.json").write_text(json.dumps({"fixtures": fixtures()}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = ["node_modules/.bin/llmock", "--strict", "--fixtures", "fixtures.json"]
    command += ["--host", host, "--port", str(port), "--log-level", "warn"]
    command += ["--chunk-size", "7", "--latency", "20"]
    server = subprocess.Popen(command, cwd=folder, env=os.environ | {"AIMOCK_API_KEYS": KEY})
    try:
        deadline = time.monotonic() + 60
        while True:
            with socket.socket() as probe:
                if probe.connect_ex((host, port)) == 0:
                    break
            assert server.poll() is None and time.monotonic() < deadline, "aimock did not start"
            time.sleep(0.1)
        yield f"http://{host}:{port}"
    finally:
        server.terminate()
        server.wait()


def last_request():
    """As aimock understood it, which is in the form of Chat Completions whatever was sent."""
    journal = urllib.request.Request(f"{origin}/__aimock/journal", headers={"x-api-key": KEY})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(journal) as response:
        return json.load(response)[-1]


def triggerfish(*arguments):
    """Each call is a new process, so each is a restart. Returns stdout as it arrived."""
    print(f"\n$ triggerfish {' '.join(map(str, arguments))}", flush=True)
    with subprocess.Popen([BINARY, *arguments], stdout=subprocess.PIPE) as process:
        pieces = list(iter(process.stdout.read1, b""))
    print(text(pieces), end="", flush=True)
    assert process.returncode == 0
    return pieces


def text(pieces):
    return b"".join(pieces).decode()


def settings(name):
    _, base, others, _ = PROVIDERS[name]
    return {"model": "mock", "base_url": origin + base, "api_key": "env:MODEL_KEY", **others}


def configure(name):
    section = {"component": PROVIDERS[name][0], **settings(name)}
    lines = [f"[providers.{name}]", *(f'{key} = "{value}"' for key, value in section.items())]
    lines += ["[plugins.customer-desk]", f'crm_url = "{crm}"', f'board_url = "{crm}/board"']
    (scratch / "home/triggerfish.toml").write_text("\n".join(lines))


class Crm(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"found": self.path}).encode())

    def log_message(self, *_):
        pass


def add_plugin():
    plugin = shutil.copytree(ROOT / "guests/examples/customer-desk", scratch / "plugin")
    shutil.copy(ROOT / "target/guests/wasm32-wasip2/guest/customer_desk.wasm", plugin)
    triggerfish("component", "add", plugin)
    configure("local")
    triggerfish("component", "classify", "customer-desk", "CONFIDENTIAL")


def run_errand(name, session, errands):
    """Two calls at once. The provider must then show every call so far, each with its result."""
    assert REPORT in text(triggerfish("chat", "-m", ERRAND, "--session", session))
    request = last_request()
    assert request["path"].split("?")[0] == PROVIDERS[name][3], request["path"]
    messages = request["body"]["messages"]
    calls = [call for message in messages for call in message.get("tool_calls") or []]
    results = [message for message in messages if message["role"] == "tool"]
    customers = ["Acme", "Initech"] * errands
    for customer, call, result in zip(customers, calls, results, strict=True):
        assert json.loads(call["function"]["arguments"]) == {"name": customer}, call
        assert result["tool_call_id"] == call["id"] and customer in result["content"], result
    assert len({call["id"] for call in calls}) == len(calls), calls


def check(name):
    configure(name)
    pieces = triggerfish("chat", "-m", "Tell a story.", "--session", name)
    assert text(pieces).strip() == STORY
    assert len(pieces) > 2, "the reply did not arrive piece by piece"
    run_errand(name, session=name, errands=1)

    wrong_key = os.environ | {"MODEL_KEY": "another-key"}
    command = [BINARY, "chat", "-m", "Tell a story.", "--session", name]
    refused = subprocess.run(command, env=wrong_key, capture_output=True, text=True, check=False)
    assert refused.returncode and "check `api_key`" in refused.stderr, refused

    options = [f"--set={key}={value}" for key, value in settings(name).items()]
    triggerfish("component", "test", PROVIDERS[name][0], *options)


def check_one_conversation_through_all():
    for errands, name in enumerate([*PROVIDERS, *PROVIDERS], start=1):
        configure(name)
        run_errand(name, session="travelling", errands=errands)


with tempfile.TemporaryDirectory() as temporary:
    scratch = Path(temporary)
    os.environ.update(TRIGGERFISH_HOME=f"{scratch}/home", TRIGGERFISH_KEYCHAIN="off", MODEL_KEY=KEY)
    crm_server = HTTPServer(("127.0.0.1", 0), Crm)
    threading.Thread(target=crm_server.serve_forever, daemon=True).start()
    crm = f"http://127.0.0.1:{crm_server.server_port}"
    with aimock() as origin:
        add_plugin()
        for provider in PROVIDERS:
            check(provider)
        check_one_conversation_through_all()
print("\nEach provider streamed and called tools, and one conversation went through them all.")
