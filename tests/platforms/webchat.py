#!/usr/bin/env python3
"""Tests the `webchat` channel in Chromium, which must be on the PATH.

Usage: tests/platforms/webchat.py [FOLDER]. Screenshots go in the folder, if one is given.
"""

import json
import secrets
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from harness import Handler, Platform, check_conformance, eventually, gateway, serving
from playwright.sync_api import expect, sync_playwright
from recording_model import recording_model

LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
ANSWERS = ".reply, .notice, .problem"
ALLOWED_TAGS = "strong, em, del, h3, blockquote, code, pre, a, br, div, button"
TITLE = "Reef & Co </script> help"
SAMPLE = """Yes. Orders placed **before 3 pm** leave the same day.

- Europe: 2 to 3 days
- Elsewhere: about a week

Follow yours on the [tracking page](https://example.com/track), or run:

```
reef orders track 20417 --notify
```"""

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=LOOPBACK_ONLY)


def write(page, text):
    box = page.get_by_role("textbox", name="Message")
    box.fill(text)
    box.press("Enter")


class Visitor(Platform):
    """Playwright works only on the thread that started it, so all of it runs on `self.thread`."""

    component = "webchat"

    def __enter__(self):
        self.thread, self.launch, self.page = ThreadPoolExecutor(1), chromium(), None
        self.browser = self.thread.submit(self.launch.__enter__).result()
        return self

    def __exit__(self, *_):
        self.thread.submit(self.launch.__exit__, None, None, None).result()

    def settings(self):
        return {}

    def visit(self, url=None, **options):
        page = self.browser.new_context(**options).new_page()
        page.on("pageerror", lambda error: self.violations.append(str(error)))
        page.on("dialog", lambda dialog: self.violations.append(dialog.message))
        if url is None:
            page.on("request", self.check_request)
            page.on("console", self.check_log)
        page.goto(url or self.route)
        return page

    def check_request(self, request):
        if not request.url.startswith(self.route):
            self.violations.append(f"the page fetched {request.url}")

    def check_log(self, entry):
        if "Content Security Policy" in entry.text:
            self.violations.append(entry.text)

    def say(self, text, **_):
        def act():
            self.page = self.page or self.visit()
            write(self.page, text)

        self.thread.submit(act).result()

    def seen(self):
        def look():
            strays = self.page.locator(f".message :not({ALLOWED_TAGS})")
            self.violations += strays.evaluate_all("nodes => nodes.map(node => node.outerHTML)")
            texts = self.page.locator(ANSWERS).all_inner_texts()
            return [text.replace("\N{NO-BREAK SPACE}", " ") for text in texts]

        return self.thread.submit(look).result() if self.page else []

    def post(self, body, media_type="application/json"):
        url = urlsplit(self.route)
        with closing(HTTPConnection(url.netloc, timeout=60)) as connection:
            headers = {"Content-Type": media_type}
            connection.request("POST", f"{url.path}/messages", json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()


class Site(Handler):
    """A site that embeds the chat."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        frame = f'<iframe src="{self.server.platform.route}" width="380" height="560"></iframe>'
        self.wfile.write(frame.encode())


def it_works_by_keyboard_alone(visitor, model):
    page = visitor.visit(f"{visitor.route}/")
    expect(page.get_by_role("heading")).to_have_text(TITLE)
    page.keyboard.type("one")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("two\n")
    expect(page.locator(".reply")).to_contain_text("two")
    assert model.heard() == ["one\ntwo"]
    for key in ["Shift+Tab", "Shift+Tab", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".reply")).to_have_count(0)
    page.keyboard.type("afresh\n")
    expect(page.locator(".reply")).to_have_text("Heard: afresh")
    assert model.heard() == ["afresh"]


def markup_runs_nothing_and_the_policy_would_stop_it(visitor, model):
    page = visitor.visit()
    text = "<img src=/x onerror=alert(1)> [a](javascript:alert(2)) ![b](http://127.0.0.1/y)"
    write(page, text)
    expect(page.locator(".reply")).to_contain_text("<img src=/x onerror=alert(1)>")
    expect(page.locator(".own")).to_have_text(text)
    expect(page.locator("img, a[href^=javascript]")).to_have_count(0)
    assert not visitor.violations
    page = visitor.visit(visitor.route)
    stopped = page.evaluate("""() => new Promise((resolve) => {
        addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        document.body.insertAdjacentHTML("beforeend", "<img src='data:,' onerror='1'>");
        setTimeout(resolve, 30000, "nothing");
    })""")
    assert stopped == "script-src-attr", stopped


def a_reply_survives_a_reload_and_reaches_nobody_else(visitor, model):
    reloaded = threading.Event()
    model.will = [["For Ann ", reloaded, "alone."]]
    ann, bob = visitor.visit(), visitor.visit()
    write(ann, "my question")
    expect(ann.locator(".draft")).to_have_text("For Ann ")
    with ann.expect_response("**/messages"):
        ann.reload()
    write(bob, "hello")
    expect(bob.locator(".reply")).to_have_text(["Heard: hello"])
    assert model.heard() == ["hello"]
    reloaded.set()
    expect(ann.locator(".own, .reply")).to_have_text(["my question", "For Ann alone."])
    expect(ann.get_by_role("status")).to_be_hidden()
    expect(bob.locator(".reply")).to_have_text(["Heard: hello"])


def a_missed_reply_is_kept_for_its_visitor(visitor, model):
    left = threading.Event()
    model.will = [["For Ann ", left, "later."]]
    ann = visitor.visit()
    write(ann, "my question")
    expect(ann.locator(".draft")).to_be_visible()
    ann.goto("about:blank")
    left.set()
    eventually(lambda: "later." in visitor.home.run("session", "show", newest_session(visitor)))
    assert visitor.post({"secret": secrets.token_hex(32), "text": ""}) == (200, "")
    ann.goto(visitor.route)
    expect(ann.locator(".reply")).to_have_text(["For Ann later."])
    secret = ann.evaluate("JSON.parse(sessionStorage[location.pathname]).secret")
    assert secret not in visitor.home.run("session", "list", "--json")


def newest_session(visitor):
    sessions = json.loads(visitor.home.run("session", "list", "--json"))
    return max(sessions, key=lambda session: session["created"])["id"]


def bad_posts_reach_no_model(visitor, model):
    good = {"secret": secrets.token_hex(32), "text": "hi"}
    assert visitor.post(good, "text/plain")[0] == 415
    assert visitor.post({"text": "hi"})[0] == 400
    assert visitor.post(good | {"secret": "owner"})[0] == 400
    assert visitor.post(good | {"text": "x" * 8001})[0] == 413
    assert not model.requests
    assert "Heard: hi" in visitor.post(good)[1]


def unsent_words_go_back_in_the_box(visitor, model):
    page = visitor.visit()
    page.context.set_offline(True)
    write(page, "hello?")
    expect(page.locator(".problem")).to_contain_text("Not sent")
    expect(page.get_by_role("textbox")).to_have_value("hello?")


def only_a_named_origin_may_embed_it(visitor, model):
    frame = visitor.visit(visitor.friend).frame_locator("iframe")
    write(frame, "framed")
    expect(frame.locator(".reply")).to_have_text("Heard: framed")
    with serving(Site, visitor) as other:
        page = visitor.visit("about:blank")
        with page.expect_console_message(lambda entry: "frame-ancestors" in entry.text):
            page.goto(other)


def it_fits_a_phone_in_light_and_dark(visitor, model):
    grounds = set()
    for scheme in ["light", "dark"]:
        for width, height in [(1000, 700), (340, 700)]:
            page = visitor.visit(color_scheme=scheme, viewport={"width": width, "height": height})
            model.will = [SAMPLE]
            write(page, "Can you ship today?")
            expect(page.locator(".reply pre")).to_be_visible()
            expect(page.get_by_role("status")).to_be_hidden()
            expect(page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)
            assert page.locator("main").evaluate("main => main.scrollWidth") == width
            grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            for folder in sys.argv[1:]:
                page.screenshot(path=Path(folder, f"webchat-{scheme}-{width}.png"))
    assert len(grounds) == 2


def run(check, visitor, model):
    model.requests.clear()
    check(visitor, model)
    assert not visitor.violations, visitor.violations
    for context in visitor.browser.contexts:
        context.close()
    print("ok", check.__name__)


def a_hasty_visitor_is_told(visitor, _):
    page = visitor.visit()
    for count in [1, 2, 3]:
        write(page, "again")
        expect(page.locator(ANSWERS)).to_have_count(count)
    expect(page.locator(ANSWERS)).to_contain_text(["Noted.", "too many", "No answer came"])


def main():
    with Visitor() as visitor, recording_model() as model, serving(Site, visitor) as visitor.friend:
        check_conformance(visitor)
        settings = {"title": TITLE, "embed_origins": [visitor.friend]}
        with gateway(visitor, config=model.config(), **settings) as visitor.home:
            for check in [
                it_works_by_keyboard_alone,
                markup_runs_nothing_and_the_policy_would_stop_it,
                a_reply_survives_a_reload_and_reaches_nobody_else,
                a_missed_reply_is_kept_for_its_visitor,
                bad_posts_reach_no_model,
                unsent_words_go_back_in_the_box,
                only_a_named_origin_may_embed_it,
                it_fits_a_phone_in_light_and_dark,
            ]:
                visitor.thread.submit(run, check, visitor, model).result()
        with gateway(visitor, stranger_rate=1):
            visitor.thread.submit(run, a_hasty_visitor_is_told, visitor, model).result()
        with gateway(visitor, embed_origins=["https://a.example;script-src"]) as home:
            eventually(lambda: "is not an origin" in home.run("channel", "list"))


if __name__ == "__main__":
    main()
