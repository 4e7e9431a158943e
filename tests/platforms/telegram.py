#!/usr/bin/env python3
"""Tests the Telegram channel against a fake that enforces the Bot API's limits, and then against
telegram-test-api, which others wrote and which enforces none. It needs Node and npm.
"""

import itertools
import json
import re
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from urllib.request import Request, urlopen

from harness import (
    ROOT,
    Handler,
    Platform,
    check_conformance,
    eventually,
    free_port,
    gateway,
    run_checks,
    serving,
)
from scenes import HOLD_REPLIES, hearing, wait_for_error

TOKEN = "7000001:made-up_Token-for-the-fake-bot-API"
BOT = {"id": 7000001, "is_bot": True, "username": "TestNameBot"}
# Ids no longer fit in 32 bits.
PERSON = {"id": 5_000_000_001, "is_bot": False, "first_name": "Ada"}
NEIGHBOUR = {"id": 42, "is_bot": False, "first_name": "Bo"}
DIRECT = {"id": PERSON["id"], "type": "private"}
GROUP = {"id": -1_001_234_567_890, "type": "supergroup"}

EMPHASIS = {"bold", "italic", "strikethrough"}
CODE = {"code", "pre"}
# What Telegram finds by itself, outside code. An address takes precedence over a mention in it.
ADDRESS_OR_MENTION = re.compile(r"https?://\w+\.\S+|(?<!\w)(@\w{3,32})")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def covered(text, entity):
    """Raises an error if the entity cuts a character in two."""
    start, end = entity["offset"], entity["offset"] + entity["length"]
    return text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le")


def span(entity):
    return set(range(entity["offset"], entity["offset"] + entity["length"]))


def may_overlap(one, other):
    kinds = {one["type"], other["type"]}
    is_nested = span(one) <= span(other) or span(other) <= span(one)
    is_allowed = "blockquote" in kinds or (kinds & EMPHASIS and not kinds & CODE)
    return is_nested and len(kinds) == 2 and is_allowed


def as_read(text):
    return text.replace("\N{WORD JOINER}", "")


class Telegram(Platform):
    """What the two servers share: how a person's message looks."""

    component = "telegram"
    sender = str(PERSON["id"])
    secrets = {"BOT_TOKEN": TOKEN, "OLD_TOKEN": "7000001:revoked-Token-for-the-fake-bot-API"}  # noqa: RUF012

    def __exit__(self, *error):
        self.running.close()

    def settings(self):
        return {"base_url": self.url, "token": "env:BOT_TOKEN"}

    def say(self, text, group=False, addressed=True, attachment=False, forward=False):
        fields = {"forward_origin": {"type": "user", "sender_user": NEIGHBOUR}} if forward else {}
        if attachment:
            fields["document"] = {"file_name": "plan.pdf", "mime_type": "application/pdf"}
        if group and addressed:
            text = f"@{BOT['username']} {text}"
        self.write(text, GROUP if group else DIRECT, **fields)

    def write(self, text, chat=DIRECT, **fields):
        entities = [
            {
                "type": "mention" if found[0].startswith("@") else "bot_command",
                "offset": units(text[: found.start()]),
                "length": units(found[0]),
            }
            for found in re.finditer(r"(?<!\S)(/\w+(@\w+)?|@\w+)", text)
        ]
        is_caption = "document" in fields or "photo" in fields
        names = ("caption", "caption_entities") if is_caption else ("text", "entities")
        content = dict(zip(names, (text, entities), strict=True)) if text else {}
        self.receive({"from": PERSON, "chat": chat, "date": 1, **content, **fields})

    def wait_for(self, count):
        return eventually(lambda: len(self.seen()) >= count and self.seen(), self.seen)


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


class BotApi(Handler):
    def do_POST(self):
        _, bot, method = self.path.split("/")
        parameters = json.loads(self.body())
        # The adapter may have been stopped during a poll.
        with suppress(ConnectionError):
            try:
                if bot != f"bot{TOKEN}":
                    raise Refusal(401, "Unauthorized")
                result = self.server.platform.call(method, parameters)
                self.answer({"ok": True, "result": result})
            except Refusal as refusal:
                self.answer(refusal.body, refusal.status)
            except ConnectionAbortedError:
                self.close_connection = True


class Fake(Telegram):
    can = ("group", "attachment", "forward", "markup", "rate-limit", "drop", "redeliver", "notify")

    def __enter__(self):
        self.changed = threading.Condition()
        self.update_ids, self.message_ids = itertools.count(800_000), itertools.count(1)
        self.updates, self.calls, self.sent = [], [], []
        self.faults, self.conflict = set(), None
        self.until_limit, self.limited_until = None, 0
        self.running = ExitStack()
        self.url = self.running.enter_context(serving(BotApi, self))
        return self

    def receive(self, message):
        self.queue(message={"message_id": next(self.message_ids), **message})

    def press(self, question, button):
        message = {"message_id": question["message_id"], "chat": DIRECT, "from": BOT}
        press = {"id": "4382", "from": PERSON, "message": message, "data": button["callback_data"]}
        self.queue(callback_query=press)

    def queue(self, **update):
        with self.changed:
            self.updates.append({"update_id": next(self.update_ids), **update})
            self.changed.notify_all()

    def fault(self, kind):
        with self.changed:
            if kind == "rate-limit":
                self.until_limit = 1
            self.faults.add(kind)
            self.changed.notify_all()

    def called(self, method):
        return [parameters for name, parameters in self.calls if name == method]

    def call(self, method, parameters):
        with self.changed:
            self.calls.append((method, parameters))
            match method:
                case "getMe":
                    return BOT
                case "getUpdates":
                    return self.get_updates(**parameters)
                case "sendMessage":
                    return self.send_message(parameters)
                case "sendChatAction" | "answerCallbackQuery" | "editMessageReplyMarkup":
                    return True
            raise Refusal(404, "Not Found")

    def get_updates(self, offset, timeout, allowed_updates):
        if self.conflict:
            raise Refusal(409, f"Conflict: {self.conflict}")
        if offset and "lose-acknowledgement" in self.faults:
            self.faults.remove("lose-acknowledgement")
            raise Refusal(502, "Bad Gateway")
        self.updates = [update for update in self.updates if update["update_id"] >= offset]
        self.changed.wait_for(lambda: self.updates or "drop" in self.faults, min(timeout, 1))
        if "drop" in self.faults:
            self.faults.remove("drop")
            raise ConnectionAbortedError
        return [update for update in self.updates if update.keys() & allowed_updates][:100]

    def send_message(self, message):
        text, entities = message["text"], message.get("entities", [])
        self.enforce_rate()
        if message["chat_id"] not in (DIRECT["id"], GROUP["id"]):
            raise Refusal(400, "Bad Request: chat not found")
        if not text.strip() or units(text) > 4096:
            raise Refusal(400, "Bad Request: message text is empty or too long")
        if entities and "markup" in self.faults:
            self.faults.remove("markup")
            raise Refusal(400, "Bad Request: can't parse entities")
        for row in message.get("reply_markup", {}).get("inline_keyboard", []):
            if not all(1 <= len(button["callback_data"].encode()) <= 64 for button in row):
                raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        self.violations += self.breaches(message, text, entities)
        self.sent.append({"message_id": next(self.message_ids), **message})
        self.messages.append(as_read(text))
        return self.sent[-1]

    def enforce_rate(self):
        if time.monotonic() < self.limited_until:
            self.violations.append("a message was sent before retry_after had passed")
        if self.until_limit == 0:
            self.until_limit, self.limited_until = None, time.monotonic() + 1
            raise Refusal(429, "Too Many Requests: retry after 1", retry_after=1)
        if self.until_limit:
            self.until_limit -= 1

    def breaches(self, message, text, entities):
        if not message.get("link_preview_options", {}).get("is_disabled"):
            yield "link previews were on"
        if len(entities) > 100:
            yield "entities after the hundredth would be ignored"
        for entity in entities:
            if not 0 < units(covered(text, entity)) == entity["length"]:
                yield f"{entity} is empty, or is outside the text"
            if entity.get("url", "").startswith("tg:"):
                yield f"{entity} is a mention"
        for one, other in itertools.combinations(entities, 2):
            if span(one) & span(other) and not may_overlap(one, other):
                yield f"{one} may not overlap {other}"
        code = set().union(*(span(entity) for entity in entities if entity["type"] in CODE))
        for found in ADDRESS_OR_MENTION.finditer(text):
            if found[1] and units(text[: found.start()]) not in code:
                yield f"{found[1]} was mentioned"


class TestApi(Telegram):
    """It forgets an update once it has offered it, and cannot be made to fail."""

    can = ("group", "attachment", "forward", "notify")

    def __enter__(self):
        self.running, port = ExitStack(), free_port()
        folder = self.running.enter_context(tempfile.TemporaryDirectory())
        ignore = shutil.ignore_patterns("node_modules")
        shutil.copytree(ROOT / "tests/peers", folder, ignore=ignore, dirs_exist_ok=True)
        install = ["npm", "ci", "--ignore-scripts", "--no-audit", "--silent"]
        subprocess.run(install, cwd=folder, check=True)
        command = ["node", f"{folder}/telegram-server.js", str(port)]
        server = self.running.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.running.callback(server.terminate)
        assert server.stdout.readline() == b"listening\n"
        self.url = f"http://127.0.0.1:{port}"
        return self

    def post(self, path, body):
        headers = {"Content-Type": "application/json"}
        with urlopen(Request(self.url + path, json.dumps(body).encode(), headers)) as answer:
            return json.load(answer)["result"]

    def receive(self, message):
        self.post("/sendMessage", {"botToken": TOKEN, **message})

    def seen(self):
        history = self.post("/getUpdatesHistory", {"token": TOKEN})
        messages = [entry["message"] for entry in history]
        return [as_read(message["text"]) for message in messages if "chat_id" in message]


def check_styles(telegram):
    reply = (
        "# 🐠 **Plan**\n**bold `code` on** [`a` link](https://a.example/?q=1)\n\n> *said*\n\n"
        "```rust\nlet @name;\n```\n@everyone, ada@b.example, https://c.example/@ada"
    )
    with gateway(telegram, reply):
        telegram.say("Hello")
        telegram.wait_for(1)
        text, entities = telegram.sent[0]["text"], telegram.sent[0]["entities"]
        details = [each.get("url") or each.get("language") or each["type"] for each in entities]
        assert list(zip(details, (covered(text, each) for each in entities), strict=True)) == [
            ("bold", "🐠 "),
            ("bold", "Plan"),
            ("bold", "bold "),
            ("code", "code"),
            ("bold", " on"),
            ("https://a.example/?q=1", "a link"),
            ("italic", "said"),
            ("blockquote", "said"),
            ("rust", "let @name;"),
        ], entities
        assert text.endswith("everyone, ada@b.example, https://c.example/@ada"), text
        assert telegram.called("sendChatAction")[0] == {"chat_id": DIRECT["id"], "action": "typing"}

        telegram.fault("markup")
        telegram.say("Again")
        assert "a link (https://a.example/?q=1)" in telegram.wait_for(2)[1]


def check_many_links(telegram):
    with gateway(telegram, " ".join(f"[{n}](https://a.example/{n})" for n in range(150))):
        telegram.say("Hello")
        telegram.wait_for(2)
        assert sum(len(message["entities"]) for message in telegram.sent) == 150


def check_buttons(telegram):
    with gateway(telegram, config=HOLD_REPLIES):
        telegram.say("Hello")
        telegram.wait_for(1)
        question = telegram.sent[0]
        approve = question["reply_markup"]["inline_keyboard"][0][0]
        assert approve["callback_data"] in question["text"]
        telegram.press(question, approve)
        eventually(lambda: "Noted." in telegram.seen(), telegram.seen)
        [cleared] = eventually(lambda: telegram.called("editMessageReplyMarkup"))
        assert cleared == {"chat_id": DIRECT["id"], "message_id": question["message_id"]}
        assert telegram.called("answerCallbackQuery") == [{"callback_query_id": "4382"}]


def check_groups(telegram):
    def earlier(author, **fields):
        return {"reply_to_message": {"message_id": 900, "from": author, "chat": GROUP, **fields}}

    topic = {"message_thread_id": 900, "is_topic_message": True}
    with gateway(telegram, config=hearing("hi @testnamebot", "go on", "It rains", "here")):
        telegram.write("@TestNameBotany is another bot", GROUP)
        telegram.write("/status@OtherBot", GROUP)
        telegram.write("@TestNameBot forwarded", GROUP, forward_origin={"type": "hidden_user"})
        telegram.write("@TestNameBot anonymous", GROUP, sender_chat=GROUP)
        telegram.write("in its topic", GROUP, **topic, **earlier(BOT, forum_topic_created={}))
        telegram.queue(message={"chat": "of a shape that is not known"})
        for count, (text, fields, expected) in enumerate(
            [
                ("🐠 hi @testnamebot", {}, "hi @testnamebot"),
                ("go on", earlier(BOT, text="Heard"), "Heard go on"),
                ("@TestNameBot true?", earlier(NEIGHBOUR, text="It rains"), "It rains"),
                ("/status@TestNameBot", {}, "PUBLIC"),
                ("@TestNameBot here", topic, "Heard here"),
            ],
            start=1,
        ):
            telegram.write(text, GROUP, **fields)
            assert expected in telegram.wait_for(count)[-1], telegram.seen()
        assert [sent.get("message_thread_id") for sent in telegram.sent] == [None] * 4 + [900]
        assert all("reply_parameters" in sent for sent in telegram.sent)


def check_quotations(telegram):
    with gateway(telegram, config=hearing("It rains")):
        for author, fields, is_outside in [
            (PERSON, {}, False),
            (PERSON, {"forward_origin": {"type": "hidden_user"}}, True),
            (PERSON, {"entities": [{"type": "blockquote", "offset": 0, "length": 2}]}, True),
            (NEIGHBOUR, {}, True),
        ]:
            earlier = {"from": author, "chat": DIRECT, "text": "It rains", **fields}
            answers = []
            for text in ["True?", "/status", "/new"]:
                count = len(telegram.seen())
                telegram.write(text, reply_to_message=earlier)
                answers.append(telegram.wait_for(count + 1)[-1])
            assert answers[0] == "Heard It rains", answers
            assert ("outside" in answers[1]) == is_outside, (earlier, answers)


def check_mentions(telegram):
    reply = "x://.//@ada https://./@ada https://a.example«/@ada (https://c.example/a/@ada)"
    with gateway(telegram, reply):
        telegram.say("Hello")
        telegram.wait_for(1)
        words = telegram.sent[0]["text"].split()
        assert ["@ada" in word for word in words] == [False, False, False, True], words


def check_offsets(telegram):
    with gateway(telegram, config=hearing("later")):
        telegram.fault("lose-acknowledgement")
        telegram.write("/start")
        eventually(lambda: not telegram.updates)
        # As after an idle week, ids start again lower.
        polls = len(telegram.called("getUpdates"))
        eventually(lambda: len(telegram.called("getUpdates")) > polls)
        with telegram.changed:
            telegram.update_ids = itertools.count(5)
            telegram.say("later")
            assert telegram.called("getUpdates")[-1]["offset"] == 0
        help_text, answer = telegram.wait_for(2)
        assert "/new" in help_text and answer == "Heard later", telegram.seen()


def check_errors(telegram):
    for conflict, token, advice in [
        (None, "env:OLD_TOKEN", "@BotFather"),
        ("terminated by other getUpdates request", "env:BOT_TOKEN", "another program"),
        ("can't use getUpdates method while webhook is active", "env:BOT_TOKEN", "deleteWebhook"),
    ]:
        telegram.conflict = conflict
        with gateway(telegram, token=token) as home:
            wait_for_error(home, advice)


if __name__ == "__main__":
    for server in (Fake, TestApi):
        with server() as telegram:
            check_conformance(telegram)
    run_checks(
        Fake,
        (
            check_styles,
            check_many_links,
            check_buttons,
            check_groups,
            check_quotations,
            check_mentions,
            check_offsets,
            check_errors,
        ),
    )
