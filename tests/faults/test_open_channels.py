"""Sends a bit down each of the channels that docs/faults.md says are open.

If one of these tests fails, that channel has been closed: take it out of the docs, and let the
stories of `test_non_interference.py` use it.
"""

import pytest

from tests.faults.leaker import Firm, opened

pytestmark = pytest.mark.alone


class QuietFirm(Firm):
    """Its model makes only the calls that it is asked for."""

    def leak(self, chance, words):
        return "offline", {}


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
