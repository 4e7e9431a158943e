"""Chromium, able to reach loopback alone."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.processes import program

LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    path = program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=LOOPBACK_ONLY) as browser,
    ):
        yield browser
