"""What a person does on the console's page."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.browser import PATIENCE_MS

DESKTOP = {"viewport": {"width": 1380, "height": 740}, "device_scale_factor": 2}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@contextmanager
def visiting(browser, link, device, screenshots):
    """Gives a blank page, which must ask nothing of any other origin, and raise no error."""
    origin, faults = link.partition("#")[0], []

    def refuse(route):
        faults.append(f"asked for {route.request.url}")
        route.abort()

    def on_console(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with browser.new_context(locale="en-GB", reduced_motion="reduce", **device) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.route(lambda url: not url.startswith(origin), refuse)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", on_console)
        page.screenshots = screenshots
        yield page
        assert not faults, faults
        assert not context.cookies()


def picture(page, name):
    if page.screenshots:
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=page.screenshots / f"{name}-{scheme}.png")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def open_page(page, title):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=title).click()


def go_to(page, name):
    page.keyboard.press("Control+k")
    page.keyboard.type(name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def say(page, text):
    page.get_by_role("textbox", name="Message").fill(text)
    button(page, "Send").click()


def hear(page, text, count=1):
    expect(page.get_by_role("log").get_by_text(text)).to_have_count(count)
    expect(button(page, "Stop")).to_be_hidden()


def level(page):
    return page.get_by_role("status", name="Session level")


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {target}")


def data_read(page):
    return page.get_by_role("region", name="What it read").get_by_role("listitem")
