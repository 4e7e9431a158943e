#!/usr/bin/env python3
"""Chats with SmolLM2 under Ollama, through the built binary.

Usage: tests/real-ollama.py [BINARY]. It needs `ollama` and Hugging Face's `hf` on the PATH,
and keeps the model, about 270 MB, under target/.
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
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "target/debug/triggerfish"
MODELS = ROOT / "target/real-ollama"
CONTEXT = 768
# SmolLM2 speaks ChatML. With no tools in the template, Ollama refuses requests that have any.
MODELFILE = '''FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
'''


@contextmanager
def ollama():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    weights = MODELS / "weights"
    download = ["hf", "download", "HuggingFaceTB/SmolLM2-135M-Instruct", "--local-dir", weights]
    for name in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]:
        subprocess.run([*download, name], check=True, stdout=subprocess.DEVNULL)
    (weights / "Modelfile").write_text(MODELFILE)

    env = {**os.environ, "HOME": str(MODELS), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    with (MODELS / "ollama.log").open("w") as log:
        quietly = {"env": env, "stdout": log, "stderr": log}
        server = subprocess.Popen(["ollama", "serve"], **quietly)
        try:
            while subprocess.run(["ollama", "list"], check=False, **quietly).returncode:
                assert server.poll() is None, f"Ollama stopped; see {log.name}"
                time.sleep(0.2)
            subprocess.run(["ollama", "create", "smollm2"], cwd=weights, check=True, **quietly)
            yield f"http://{address}/v1"
        finally:
            server.terminate()
            server.wait()


class Crm(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"name": "Acme", "city": "Lisbon"}')

    def log_message(self, *_):
        pass


def triggerfish(*arguments, typed=""):
    """Each call is a new process, so each is a restart. Returns stdout as it arrived."""
    print(f"\n$ triggerfish {' '.join(map(str, arguments))}\n{typed}", end="", flush=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([BINARY, *arguments], **pipes) as process:
        process.stdin.write(typed.encode())
        process.stdin.close()
        pieces = list(iter(process.stdout.read1, b""))
    print(b"".join(pieces).decode(), end="", flush=True)
    assert process.returncode == 0
    return pieces


def text(pieces):
    return b"".join(pieces).decode()


def converse(folder, model_url):
    triggerfish("init", "--provider", "local", "--model", "smollm2", "--base-url", model_url)

    crm = HTTPServer(("127.0.0.1", 0), Crm)
    threading.Thread(target=crm.serve_forever, daemon=True).start()
    crm_url = f"http://127.0.0.1:{crm.server_port}"
    plugin = shutil.copytree(ROOT / "guests/examples/customer-desk", folder / "plugin")
    shutil.copy(ROOT / "target/guests/wasm32-wasip2/guest/customer_desk.wasm", plugin)
    triggerfish("component", "add", plugin)
    with (folder / "home/triggerfish.toml").open("a") as config:
        config.write("temperature = 0\nmax_output_tokens = 80\n")
        config.write(f'[plugins.customer-desk]\ncrm_url = "{crm_url}"\nboard_url = "{crm_url}/b"\n')
    triggerfish("component", "classify", "customer-desk", "CONFIDENTIAL")

    typed = "My dog is called Biscuit.\nWhat is my dog called? Answer in one sentence.\n"
    pieces = triggerfish("chat", typed=typed)
    assert len(pieces) > 8, "the replies did not arrive piece by piece"
    triggerfish("tool", "run", "lookup_customer", '{"name": "Acme"}', "--session", "terminal")

    assert "Lisbon" in text(triggerfish("chat", "-m", "Which city is Acme in?"))
    assert "Biscuit" in text(triggerfish("chat", "-m", "What is my dog called?"))
    [session] = json.loads(text(triggerfish("session", "list", "--json")))
    assert session["taint"] == "CONFIDENTIAL"
    triggerfish("audit", "verify")


def outgrow_the_context(folder):
    """Ollama counts what it was sent, so its own figures show that every request fitted."""
    config, limit = folder / "home/triggerfish.toml", f"context_tokens = {CONTEXT}"
    config.write_text(config.read_text().replace("temperature", f"{limit}\ntemperature"))
    filler = "The tide rose over the reef, and the fish went on feeding among the corals. " * 6

    def total():
        return json.loads(text(triggerfish("usage", "--json")))["total"]

    costs = []
    for day in range(8):
        before = total()
        triggerfish("chat", "--session", "long", "-m", f"Day {day}. {filler} Say ok.")
        costs.append({key: value - before[key] for key, value in total().items()})
    assert all(cost["input_tokens"] < CONTEXT * cost["requests"] for cost in costs), costs
    assert not any(cost["estimated_requests"] for cost in costs), costs
    assert "a summary of the conversation" in text(triggerfish("audit", "tail", "-n", "200"))


with tempfile.TemporaryDirectory() as scratch, ollama() as url:
    os.environ.update(TRIGGERFISH_HOME=f"{scratch}/home", TRIGGERFISH_KEYCHAIN="off")
    converse(Path(scratch), url)
    settings = ["model=smollm2", f"base_url={url}", "temperature=0", "max_output_tokens=40"]
    triggerfish("component", "test", "local", *(f"--set={setting}" for setting in settings))
    triggerfish("component", "block", "customer-desk")
    outgrow_the_context(Path(scratch))
print("\nThe model streamed, and the conversation and its taint outlived each restart.")
