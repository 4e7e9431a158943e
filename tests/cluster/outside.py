"""What a cluster speaks to: a model, a plugin's services, WhatsApp and Telegram.

Each node has its name in its own secrets, so these can tell which one is calling.
"""

import itertools
import json
import re
import threading
import time
from collections import defaultdict, namedtuple
from contextlib import ExitStack, suppress
from http.server import ThreadingHTTPServer

import recording_model
import telegram
import whatsapp
from harness import Handler, eventually, serving

# Three gateways connect at once, and the default backlog is 5.
ThreadingHTTPServer.request_queue_size = 256

# `said` is the conversation as the model was shown it, the newest message last.
Prompt = namedtuple("Prompt", "node said")
Poll = namedtuple("Poll", "node start end")


class Interruptible:
    """For a handler whose client may be killed in the middle of a request."""

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def body(self):
        body = super().body()
        if len(body) < int(self.headers.get("Content-Length", 0)):
            raise ConnectionAbortedError
        return body


class Server:
    def __enter__(self):
        self.running = ExitStack()
        self.url = self.running.enter_context(serving(self.handler, self))
        return self

    def __exit__(self, *_):
        self.running.close()


class Holds:
    """Keeps the first request that says `hold:NAME` waiting, until it is released."""

    def __init__(self):
        self.holders, self.released = {}, defaultdict(threading.Event)
        self.lock = threading.Lock()

    def wait_if_asked(self, text, node=None):
        for name in re.findall(r"hold:([\w-]+)", text):
            with self.lock:
                if name in self.holders:
                    return
                self.holders[name], released = node, self.released[name]
            released.wait()

    def holder(self, name):
        """Waits for that request, and gives the node that made it."""
        eventually(lambda: name in self.holders, lambda: f"nothing asked to hold {name}")
        return self.holders[name]

    def release(self, name):
        self.released[name].set()


def call(tool, **arguments):
    """The words that make the model call a tool."""
    return f"call {tool} {json.dumps(arguments)}"


class Completions(Interruptible, recording_model.Completions):
    def do_POST(self):
        model, messages = self.server.platform, json.loads(self.body())["messages"]
        node = self.headers["Authorization"].rpartition("-")[2]
        said = [each.get("content") for each in messages if each["role"] != "system"]
        model.prompts.append(Prompt(node, said))
        is_result, last = messages[-1]["role"] == "tool", said[-1]
        asked = None if is_result else re.search(r"call (\w+) (\{.*\})", last)
        if not is_result:
            model.holds.wait_if_asked(last[: asked.start()] if asked else last, node)

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if asked:
            function = {"name": asked[1], "arguments": asked[2]}
            self.delta({"tool_calls": [{"index": 0, "id": "call", "function": function}]})
        else:
            self.delta({"content": f"{'Result' if is_result else 'Heard'} {last}"})
        self.delta({}, "tool_calls" if asked else "stop")
        if spent := re.fullmatch(r"spend (\d+)", last):
            usage = {"prompt_tokens": int(spent[1]), "completion_tokens": 1}
            self.event({"choices": [], "usage": usage})
        self.wfile.write(b"data: [DONE]\n\n")


class Model(Server):
    """Makes the `call` that it is asked to, and otherwise repeats what it last heard."""

    handler = Completions

    def __init__(self):
        self.prompts, self.holds = [], Holds()

    def shown(self, last):
        return [prompt for prompt in list(self.prompts) if prompt.said[-1] == last]


class DeskApi(Interruptible, Handler):
    def do_GET(self):
        self.server.platform.tokens.append(self.headers["Authorization"])
        self.answer({"balance": 12})

    def do_POST(self):
        desk, text = self.server.platform, json.loads(self.body())["text"]
        desk.posts.append(text)
        desk.holds.wait_if_asked(text)
        self.answer({"id": len(desk.posts)})


class Desk(Server):
    """The confidential CRM and the public board of the `customer-desk` plugin."""

    handler = DeskApi

    def __init__(self):
        self.posts, self.tokens, self.holds = [], [], Holds()


class GraphApi(Interruptible, whatsapp.GraphApi):
    pass


class Crowd(Server):
    """WhatsApp with any number of people on it, and a webhook at each node."""

    handler = GraphApi

    def __init__(self):
        self.replies, self.ids = defaultdict(list), itertools.count()

    settings = whatsapp.WhatsApp.settings

    def call(self, request):
        if "typing_indicator" in request:
            return {"success": True}
        content = request[request["type"]]["body"]
        text = content if request["type"] == "text" else content["text"]
        self.replies[request["recipient"]].append(whatsapp.as_read(text))
        return {"messaging_product": "whatsapp", "messages": [{"id": f"out.{next(self.ids)}"}]}

    def event(self, sender, text):
        """A message, as the body and headers that deliver it."""
        message = {"id": f"in.{next(self.ids)}", "from_user_id": sender, "type": "text"}
        body = whatsapp.event(messages=[message | {"text": {"body": text}}])
        return body, {"X-Hub-Signature-256": whatsapp.signature(body)}

    def say(self, node, sender, text):
        status, answer = node.request("/whatsapp", *self.event(sender, text))
        assert status == 200, (status, answer)

    def reply(self, sender, words, after=0):
        def look():
            return [reply for reply in self.replies[sender][after:] if words in reply]

        return eventually(look, lambda: f"{words!r} is not in {self.replies[sender]}")[0]

    def ask(self, node, sender, text, words=""):
        """The first reply from now on that holds `words`."""
        before = len(self.replies[sender])
        self.say(node, sender, text)
        return self.reply(sender, words, before)


class BotApi(Interruptible, telegram.BotApi):
    def do_POST(self):
        _, bot, method = self.path.split("/")
        (bot, _, node), start = bot.rpartition("-"), time.monotonic()
        self.path = f"/{bot}/{method}"
        super().do_POST()
        if method == "getUpdates":
            self.server.platform.polls.append(Poll(node, start, time.monotonic()))


class Telegram(telegram.Fake):
    def __enter__(self):
        super().__enter__()
        self.url, self.polls = self.running.enter_context(serving(BotApi, self)), []
        return self

    def holding(self, words):
        return [message for message in self.seen() if words in message]

    def reply(self, words):
        return eventually(lambda: self.holding(words), lambda: f"{words!r} not in {self.seen()}")[0]
