#!/usr/bin/env python3
"""Tests the WhatsApp channel against a fake that enforces the Cloud API's limits and errors."""

import hmac
import itertools
import json
import queue
import re
import threading
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from harness import Handler, Platform, check_conformance, eventually, gateway, run_checks, serving
from scenes import HOLD_REPLIES, hearing, wait_for_error

SECRETS = {
    "ACCESS_TOKEN": "made-up-access-token",
    "OLD_TOKEN": "expired-access-token",
    "APP_SECRET": "made-up-app-secret",
    "VERIFY_TOKEN": "made-up phrase & more",
}
NUMBER_ID, NUMBER = "106540352242922", "15550100001"
USER_ID, PHONE = "US.13491208655302741918", "15550100002"
GROUP = "Z3JvdXAtb2YtdGhlLWZha2U"

CODE = re.compile(r"```\n?(.+?)\n?```|`([^`\n]+)`", re.DOTALL)
EMPHASIS = re.compile(r"(?<![^\W_])([*_~])(?=\S)(.+?)(?<=\S)\1(?![^\W_])")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def as_read(markup):
    """What the app shows. Code is set aside first, since nothing in it is markup."""
    code = [block or inline for block, inline in CODE.findall(markup)]
    text = CODE.sub("\0", markup)
    while EMPHASIS.search(text):
        text = EMPHASIS.sub(r"\2", text)
    return re.sub("\0", lambda _: code.pop(0), re.sub(r"(?m)^> ", "", text))


def signature(body, secret=SECRETS["APP_SECRET"]):
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


def event(number_id=NUMBER_ID, **value):
    value["metadata"] = {"display_phone_number": NUMBER, "phone_number_id": number_id}
    change = {"field": "messages", "value": {"messaging_product": "whatsapp", **value}}
    entry = {"id": "1", "changes": [change]}
    return json.dumps({"object": "whatsapp_business_account", "entry": [entry]}).encode()


class Refusal(Exception):
    def __init__(self, code, details, status=400, **more):
        self.status = status
        self.error = {"code": code, "message": f"(#{code})", "error_data": {"details": details}}
        self.error |= more


def require(condition, details):
    if not condition:
        raise Refusal(100, details)


class GraphApi(Handler):
    def do_POST(self):
        request = json.loads(self.body())
        try:
            if self.headers["Authorization"] != f"Bearer {SECRETS['ACCESS_TOKEN']}":
                raise Refusal(190, "Session has expired", status=401)
            if self.path != f"/v26.0/{NUMBER_ID}/messages":
                raise Refusal(100, "Unsupported post request", error_subcode=33)
            self.answer(self.server.platform.call(request))
        except Refusal as refusal:
            self.answer({"error": refusal.error}, refusal.status)


class WhatsApp(Platform):
    component = "whatsapp"
    sender = USER_ID
    secrets = SECRETS
    can = ("group", "attachment", "forward", "rate-limit", "redeliver", "notify")

    def __enter__(self):
        self.ids = (f"wamid.{number}" for number in itertools.count(1))
        self.received, self.sent, self.typing = [], [], []
        self.until_limit, self.is_window_open = None, True
        self.events, self.stopped = queue.Queue(), threading.Event()
        self.running = ExitStack()
        self.url = self.running.enter_context(serving(GraphApi, self))
        threading.Thread(target=self.deliver_events, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stopped.set()
        self.running.close()

    def settings(self):
        return {
            "base_url": f"{self.url}/v26.0",
            "phone_number_id": NUMBER_ID,
            "access_token": "env:ACCESS_TOKEN",
            "app_secret": "env:APP_SECRET",
            "verify_token": "env:VERIFY_TOKEN",
        }

    def say(self, text, group=False, addressed=True, attachment=False, forward=False):
        fields = {"context": {"forwarded": True}} if forward else {}
        if group:
            fields["group_id"], text = GROUP, f"@{NUMBER} {text}" if addressed else text
        if attachment:
            document = {"caption": text, "filename": "plan.pdf", "mime_type": "application/pdf"}
            self.write(self.message("document", document, **fields))
        else:
            self.write(self.text(text, **fields))

    def text(self, body, **fields):
        return self.message("text", {"body": body}, **fields)

    def message(self, kind, content, **fields):
        self.received.append(next(self.ids))
        sender = {"from": PHONE, "from_user_id": USER_ID}
        message = {"id": self.received[-1], **sender, "type": kind, kind: content, **fields}
        return {name: value for name, value in message.items() if value is not None}

    def write(self, *messages, **value):
        self.events.put(event(messages=messages, **value))

    def fault(self, kind):
        assert kind == "rate-limit"
        self.until_limit = 1

    def deliver_events(self):
        while body := self.events.get():
            while self.post(body, signature(body)) != 200:
                if self.stopped.wait(0.2):
                    return

    def post(self, body, signed):
        headers = {"X-Hub-Signature-256": signed} if signed else {}
        return self.fetch(Request(self.route, body, headers))[0]

    def fetch(self, request):
        try:
            with urlopen(request, timeout=60) as answer:
                return answer.status, answer.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def call(self, request):
        require(request.get("messaging_product") == "whatsapp", "messaging_product is required")
        if "typing_indicator" in request:
            require(request["status"] == "read", "status must be read")
            require(request["message_id"] in self.received, "no such message")
            self.typing.append(request["message_id"])
            return {"success": True}

        address = (request["recipient_type"], request.get("to"), request.get("recipient"))
        known = [("individual", PHONE, None), ("individual", None, USER_ID), ("group", GROUP, None)]
        require(address in known, "no such recipient")
        markup = self.body_of(request)
        if self.until_limit == 0:
            self.until_limit = None
            raise Refusal(130429, "Cloud API message throughput has been reached.")
        if self.until_limit:
            self.until_limit -= 1

        status = {"id": next(self.ids), "status": "delivered", "recipient_id": PHONE}
        if given := request.get("biz_opaque_callback_data"):
            require(len(given) <= 512, "biz_opaque_callback_data is at most 512 characters")
            status["biz_opaque_callback_data"] = given
        if self.is_window_open:
            self.sent.append(request)
            self.messages.append(as_read(markup))
        else:
            status |= {"status": "failed", "errors": [Refusal(131047, "Re-engagement").error]}
        self.events.put(event(statuses=[status]))
        return {"messaging_product": "whatsapp", "messages": [{"id": status["id"]}]}

    def body_of(self, request):
        content = request[request["type"]]
        if request["type"] == "text":
            require(1 <= units(content["body"]) <= 4096, "text.body is at most 4096 characters")
            if content.get("preview_url"):
                self.violations.append("link previews were on")
            return content["body"]
        buttons = [button["reply"] for button in content["action"]["buttons"]]
        require(request["recipient_type"] != "group", "groups take no interactive messages")
        require(1 <= units(content["body"]["text"]) <= 1024, "the body is at most 1024 characters")
        require(1 <= len(buttons) <= 3, "there are one to three buttons")
        require(all(units(button["title"]) <= 20 for button in buttons), "a title is too long")
        require(all(units(button["id"]) <= 256 for button in buttons), "an id is too long")
        return content["body"]["text"]

    def wait_for(self, count):
        return eventually(lambda: len(self.seen()) >= count and self.seen(), self.seen)


def check_webhook(whatsapp):
    def subscribe(token, mode="subscribe"):
        query = urlencode({"hub.mode": mode, "hub.verify_token": token, "hub.challenge": "1158"})
        return whatsapp.fetch(f"{whatsapp.route}?{query}")

    with gateway(whatsapp, config=hearing("once", "last")):
        assert subscribe(SECRETS["VERIFY_TOKEN"]) == (200, "1158")
        for status, text in [
            subscribe("another"),
            subscribe(""),
            subscribe(SECRETS["VERIFY_TOKEN"], mode="other"),
        ]:
            assert status == 403 and "1158" not in text

        body = event(messages=[whatsapp.text("unsigned")])
        for wrong in [
            None,
            "sha256=",
            "sha256=not hex",
            signature(body)[:-2],
            signature(body + b" "),
            signature(body, "another secret"),
        ]:
            assert whatsapp.post(body, wrong) == 401, wrong
        assert whatsapp.post(b"[]", signature(b"[]")) == 400

        # The largest that Meta sends, and then sent again.
        body = event(messages=[whatsapp.text("once")]).ljust(3_000_000)
        assert [whatsapp.post(body, signature(body)) for _ in range(2)] == [200, 200]
        whatsapp.write(whatsapp.text("for another number"), number_id="2")
        reaction = whatsapp.message("reaction", {"emoji": "👍"})
        whatsapp.write(reaction, {"of": "a shape that is not known"}, whatsapp.text("last"))
        assert whatsapp.wait_for(2) == ["Heard once", "Heard last"], whatsapp.seen()


def check_identities(whatsapp):
    with gateway(whatsapp, owners=[USER_ID, PHONE]):
        whatsapp.write(whatsapp.text("with a hidden number", **{"from": None}))
        contacts = [
            {"wa_id": "15550100003", "user_id": "US.3"},
            {"wa_id": PHONE, "user_id": USER_ID},
        ]
        whatsapp.write(whatsapp.text("named in contacts", from_user_id=None), contacts=contacts)
        whatsapp.wait_for(2)
        whatsapp.write(whatsapp.text("with no user id", from_user_id=None))
        whatsapp.wait_for(3)
        assert [sent.get("recipient") for sent in whatsapp.sent] == [USER_ID, USER_ID, None]
        assert whatsapp.typing[0] == whatsapp.received[0]


def check_groups(whatsapp):
    with gateway(whatsapp, config=hearing("go on")):
        whatsapp.write(
            whatsapp.text(f"@{NUMBER}9 is someone else", group_id=GROUP),
            whatsapp.text(f"@{NUMBER} forwarded", group_id=GROUP, context={"forwarded": True}),
            whatsapp.text("to a neighbour", group_id=GROUP, context={"from": PHONE}),
            whatsapp.text("go on", group_id=GROUP, context={"from": NUMBER}),
        )
        assert whatsapp.wait_for(1) == ["Heard go on"], whatsapp.seen()
        assert whatsapp.sent[0]["to"] == GROUP


def check_markup(whatsapp):
    cases = [
        ("# A **plan**", "*A plan*"),
        ("**one\ntwo** *it* ~~gone~~ `a*b`", "*one*\n*two* _it_ ~gone~ `a*b`"),
        ("un**believ**able", "unbelievable"),
        (
            "[docs](https://a.example/_a_) <https://b.example/~b>",
            "docs (https://a.example/_a_) https://b.example/~b",
        ),
        (r"2 * 3, snake_case, \_\_init\_\_ \*.txt", "2 * 3, snake_case, `__init__` `*.txt`"),
        (r"\`date\`", "\u02cbdate\u02cb"),
        ("> said", "> said"),
        ("```sh\nrm *a* `b`\n```", "```\nrm *a* `b`\n```"),
    ]
    with gateway(whatsapp, "\n\n".join(source for source, _ in cases)):
        whatsapp.say("Hello")
        whatsapp.wait_for(1)
        body = whatsapp.sent[0]["text"]["body"]
        assert body.split("\n\n") == [markup for _, markup in cases], body


def check_buttons(whatsapp):
    # The second makes a question that is too long to carry its own buttons.
    for count, reason in enumerate(["Short.", "Long. " * 200], start=1):
        whatsapp.sent.clear()
        whatsapp.messages.clear()
        with gateway(whatsapp, config=f'{HOLD_REPLIES}message = "{reason}"'):
            whatsapp.say("Hello")
            assert reason.strip() in whatsapp.wait_for(count)[0], whatsapp.seen()
            approve = whatsapp.sent[-1]["interactive"]["action"]["buttons"][0]["reply"]
            press = {"type": "button_reply", "button_reply": approve}
            whatsapp.write(whatsapp.message("interactive", press))
            eventually(lambda: "Noted." in whatsapp.seen(), whatsapp.seen)


def check_errors(whatsapp):
    whatsapp.is_window_open = False
    for settings, advice in [
        ({"access_token": "env:OLD_TOKEN"}, "system user"),
        ({"phone_number_id": NUMBER}, f"whose id is {NUMBER_ID}"),
        ({}, "24 hours"),
    ]:
        with gateway(whatsapp, **settings) as home:
            whatsapp.say("Hello")
            wait_for_error(home, advice)


def check_closed_window(whatsapp):
    with gateway(whatsapp) as home:
        whatsapp.say("Hello")
        whatsapp.wait_for(1)
        whatsapp.is_window_open = False
        home.run("notification", "send", "The parcel has come")
        wait_for_error(home, "24 hours")
        assert "parcel" in home.run("notification", "list")

        whatsapp.is_window_open = True
        whatsapp.say("Anything new?")
        assert sorted(whatsapp.wait_for(3)) == ["Noted.", "Noted.", "The parcel has come"]


if __name__ == "__main__":
    run_checks(
        WhatsApp,
        (
            check_conformance,
            check_webhook,
            check_identities,
            check_groups,
            check_markup,
            check_buttons,
            check_errors,
            check_closed_window,
        ),
    )
