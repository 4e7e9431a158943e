"""The `webchat` channel, in Chromium."""

import secrets
import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.http_server import Handler, serving
from tests.support.platforms.base import check_conformance, gateway, without_violations
from tests.support.platforms.webchat import ANSWERS, DrivenVisitor, Visitor, write
from tests.support.waiting import eventually

TITLE = "Reef & Co </script> help"
SAMPLE = """Yes. Orders placed **before 3 pm** leave the same day.

- Europe: 2 to 3 days
- Elsewhere: about a week

Follow yours on the [tracking page](https://example.com/track), or run:

```
reef orders track 20417 --notify
```"""


class Site(Handler):
    """A site that embeds the chat."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        frame = f'<iframe src="{self.server.state.route}" width="380" height="560"></iframe>'
        self.wfile.write(frame.encode())


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visitor(browser, model):
    """Of a gateway that lets the site at `visitor.friend` embed the chat."""
    with without_violations(Visitor(browser)) as visitor, serving(Site, visitor) as visitor.friend:
        settings = {"title": TITLE, "embed_origins": [visitor.friend]}
        with gateway(visitor, config=model.config(), **settings) as visitor.home:
            yield visitor


def test_it_passes_the_conformance_suite():
    with without_violations(DrivenVisitor()) as visitor:
        check_conformance(visitor)


def test_it_works_by_keyboard_alone(visitor, model):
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


def test_markup_runs_nothing_and_the_policy_would_stop_it(visitor):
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


def test_a_reply_survives_a_reload_and_reaches_nobody_else(visitor, model):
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


def test_a_missed_reply_is_kept_for_its_visitor(visitor, model):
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
    sessions = visitor.home.json("session", "list")
    return max(sessions, key=lambda session: session["created"])["id"]


def test_bad_posts_reach_no_model(visitor, model):
    good = {"secret": secrets.token_hex(32), "text": "hi"}
    assert visitor.post(good, "text/plain")[0] == 415
    assert visitor.post({"text": "hi"})[0] == 400
    assert visitor.post(good | {"secret": "owner"})[0] == 400
    assert visitor.post(good | {"text": "x" * 8001})[0] == 413
    assert not model.requests
    assert "Heard: hi" in visitor.post(good)[1]


def test_unsent_words_go_back_in_the_box(visitor):
    page = visitor.visit()
    page.context.set_offline(True)
    write(page, "hello?")
    expect(page.locator(".problem")).to_contain_text("Not sent")
    expect(page.get_by_role("textbox")).to_have_value("hello?")


def test_only_a_named_origin_may_embed_it(visitor):
    frame = visitor.visit(visitor.friend).frame_locator("iframe")
    write(frame, "framed")
    expect(frame.locator(".reply")).to_have_text("Heard: framed")
    with serving(Site, visitor) as other:
        page = visitor.visit("about:blank")
        with page.expect_console_message(lambda entry: "frame-ancestors" in entry.text):
            page.goto(other)


def test_it_fits_a_phone_in_light_and_dark(visitor, model, screenshots):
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
            if screenshots:
                page.screenshot(path=screenshots / f"webchat-{scheme}-{width}.png")
    assert len(grounds) == 2


def test_a_hasty_visitor_is_told(browser):
    with without_violations(Visitor(browser)) as visitor, gateway(visitor, stranger_rate=1):
        page = visitor.visit()
        for count in [1, 2, 3]:
            write(page, "again")
            expect(page.locator(ANSWERS)).to_have_count(count)
        expect(page.locator(ANSWERS)).to_contain_text(["Noted.", "too many", "No answer came"])


def test_a_bad_origin_to_embed_it_is_refused(browser):
    with gateway(Visitor(browser), embed_origins=["https://a.example;script-src"]) as home:
        eventually(lambda: "is not an origin" in home.run("channel", "list"))
