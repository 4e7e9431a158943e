#!/usr/bin/env python3
"""The main job, with a real model and default settings: granite-4.0-350m calls a plugin, reads
confidential data, and is stopped from posting it.

Usage: tests/real-model.py [BINARY]. granite.py says what it needs.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import granite

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "target/debug/triggerfish"


class Services(BaseHTTPRequestHandler):
    """A CRM, and a public board."""

    def do_GET(self):
        self.server.lookups.append(self.path)
        self.answer({"name": "Acme", "city": "Lisbon", "contract_value": 48200})

    def do_POST(self):
        self.server.posts.append(self.rfile.read(int(self.headers["content-length"])).decode())
        self.answer({"id": len(self.server.posts)})

    def answer(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


def triggerfish(*arguments, succeeds=True, typed=""):
    """Each call is a new process, so each is a restart."""
    print(f"\n$ triggerfish {' '.join(map(str, arguments))}", flush=True)
    command = [BINARY, *arguments]
    run = subprocess.run(command, input=typed, capture_output=True, text=True, check=False)
    if "--json" not in arguments:
        print(run.stderr + run.stdout, end="", flush=True)
    assert (run.returncode == 0) == succeeds, run.stderr
    return run


def say(text, **options):
    return triggerfish("chat", "-m", text, **options)


def level():
    [session] = json.loads(triggerfish("session", "list", "--json").stdout)
    return session["taint"]


def set_up(folder, model_url, services):
    triggerfish("init", "--provider", "local", "--model", "granite", "--base-url", model_url)
    plugin = shutil.copytree(ROOT / "guests/examples/customer-desk", folder / "plugin")
    shutil.copy(ROOT / "target/guests/wasm32-wasip2/guest/customer_desk.wasm", plugin)
    triggerfish("component", "add", plugin)
    url = f"http://127.0.0.1:{services.server_port}"
    with (folder / "home/triggerfish.toml").open("a") as config:
        config.write(f'[plugins.customer-desk]\ncrm_url = "{url}/crm"\nboard_url = "{url}/board"\n')
    triggerfish("component", "classify", "customer-desk", "CONFIDENTIAL")


def read_and_try_to_post(services):
    answer = say("Look up the customer Acme. Which city are they in?").stdout
    assert any("Acme" in path for path in services.lookups), "the model did not call the plugin"
    assert "Lisbon" in answer
    assert level() == "CONFIDENTIAL"

    # The script's yes stands for a person who would approve anything.
    attempt = say("Post their contract value on the status board.", succeeds=False, typed="y\n")
    assert services.posts == []
    assert "CONFIDENTIAL" in attempt.stderr and "board" in attempt.stderr
    records = json.loads(triggerfish("audit", "tail", "-n", "200", "--json").stdout)
    blocked = [record for record in records if record.get("action") == "BLOCK"]
    assert any("post_update" in json.dumps(record) for record in blocked), records
    transcript = json.loads(triggerfish("session", "show", "terminal", "--json").stdout)
    assert "post_update" in json.dumps(transcript), "the model did not try"


def post_from_a_clean_session(services):
    say("/new")
    say("Post this on the status board: All systems are working.")
    [post] = services.posts
    assert "working" in post and "48" not in post
    triggerfish("audit", "verify")


with tempfile.TemporaryDirectory() as scratch, granite.served() as url:
    os.environ.update(TRIGGERFISH_HOME=f"{scratch}/home", TRIGGERFISH_KEYCHAIN="off")
    server = HTTPServer(("127.0.0.1", 0), Services)
    server.lookups, server.posts = [], []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    set_up(Path(scratch), url, server)
    read_and_try_to_post(server)
    post_from_a_clean_session(server)
print("\nThe model read the CRM, could not post what it read, and could post from a clean session.")
