"""A model that records what it is shown, for checks of what a channel lets through to it."""

import json
import threading
from contextlib import contextmanager

from harness import Handler, serving, toml


class Model:
    """It takes each step in `will`, and after those repeats the person's last message.

    A step is text, `{"call": TOOL}` with any arguments under `with`, or a list of pieces: text, an
    event to wait for, or an exception to fail with.
    """

    def __init__(self):
        self.will, self.requests, self.url = [], [], None

    def config(self):
        keys = f'component = "openai"\nmodel = "recording"\nbase_url = {toml(self.url)}\n'
        return f"[providers.recording]\n{keys}"

    def heard(self):
        """What the person has said in the conversation that was last shown."""
        return [each["content"] for each in self.requests[-1]["messages"] if each["role"] == "user"]


class Completions(Handler):
    def do_GET(self):
        """Any service of a plugin's finds an empty list here."""
        self.answer([])

    def do_POST(self):
        model, request = self.server.platform, json.loads(self.body())
        model.requests.append(request)
        step = model.will.pop(0) if model.will else f"Heard: {model.heard()[-1]}"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if isinstance(step, dict):
            function = {"name": step["call"], "arguments": json.dumps(step.get("with", {}))}
            self.delta({"tool_calls": [{"index": 0, "id": "call", "function": function}]})
        else:
            for piece in [step] if isinstance(step, str) else step:
                if isinstance(piece, threading.Event):
                    piece.wait()
                elif isinstance(piece, Exception):
                    return self.event({"error": {"message": str(piece)}})
                else:
                    self.delta({"content": piece})
        self.delta({}, "tool_calls" if isinstance(step, dict) else "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def delta(self, delta, finish_reason=None):
        self.event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    def event(self, chunk):
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


@contextmanager
def recording_model():
    model = Model()
    with serving(Completions, model) as model.url:
        yield model
