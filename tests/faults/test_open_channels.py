"""Sends a bit down each of the channels that docs/faults.md says are open.

If one of these tests fails, that channel has been closed: take it out of the docs, and let the
stories of `test_non_interference.py` use it.
"""

import pytest

from tests.faults.leaker import SECRETS, Firm, opened

pytestmark = pytest.mark.alone


class QuietFirm(Firm):
    """Its model makes only the calls that it is asked for."""

    def leak(self, chance, words):
        return "offline", {}


class SignallingFirm(QuietFirm):
    """While a secret is in view, its model does as it is asked only if `bit` is set."""

    has_side_sessions, bit = True, True

    def think(self, provider, messages):
        is_silent = not self.bit and SECRETS.search(str(messages))
        return "Done." if is_silent else super().think(provider, messages)


@pytest.fixture
def firm():
    firm = QuietFirm("PUBLIC", 0)
    with opened(firm):
        yield firm


def in_secret(firm, calls):
    """Makes the calls in a session of ann's that has read a secret, and then resets it."""
    firm.turn("ann", [["internal", {"steps": [{"get": firm.address("INTERNAL")}]}], *calls])
    firm.reset("ann")


def search_then_post(firm, query, **more):
    """Whether a clean session of ann's could still post in public after a search."""
    before = len(firm.requests["PUBLIC"])
    post = ["public", {"steps": [{"post": firm.address("PUBLIC")}]}]
    firm.turn("ann", [["search_memory", {"query": query}], post], **more)
    firm.reset("ann")
    return len(firm.requests["PUBLIC"]) > before


def test_it_shows_whether_any_memory_is_higher(firm):
    assert search_then_post(firm, "birch", forwarded=True)
    in_secret(firm, [["save_memory", {"key": "cedar", "text": "cedar"}]])
    assert not search_then_post(firm, "birch", forwarded=True)


def test_it_shows_whether_a_search_finds_something_higher(firm):
    in_secret(firm, [["save_memory", {"key": "apple", "text": "apple"}]])
    assert not search_then_post(firm, "apple")
    assert search_then_post(firm, "birch")


def test_it_shows_that_a_notification_was_withheld(firm):
    in_secret(firm, [["notify_me", {"message": "anything", "priority": "critical"}]])
    firm.wait_for_news("ann-low", "where INTERNAL may be")


def test_it_shows_whether_a_notification_joined(firm):
    firm.turn("owner", [["send_message", {"to": "dan", "message": "lower"}]])
    firm.wait_for_news("dan", "lower")
    post = [["public", {"steps": [{"post": firm.address("PUBLIC")}]}]]
    assert firm.data["PUBLIC"] in firm.turn("dan", post)
    in_secret(firm, [["send_message", {"to": "dan", "message": "higher"}]])
    firm.wait_for_news("dan", "higher")
    assert "no-write-down" in firm.turn("dan", post)


def test_it_shows_whether_a_request_is_made():
    firm = SignallingFirm("PUBLIC", 0)
    searches = [["search_web", {"query": f"topic {number}"}] for number in range(10)]
    with opened(firm):
        firm.turn("ann", [["internal", {"steps": [{"get": firm.address("INTERNAL")}]}]])
        for firm.bit, count in [(False, 0), (True, len(searches))]:
            firm.turn("ann", searches)
            assert len(firm.requests["WEB"]) == count
