"""Fails one chosen write. What the gateway then holds in memory must agree with storage."""

import pytest

from tests.faults.office import INTERRUPTED, opened
from tests.faults.remote_office import RemoteOffice

pytestmark = pytest.mark.long


class SlowOffice(RemoteOffice):
    """Its services answer only while it is open."""

    is_open, polls = True, 0

    def witness(self, kind, what):
        super().witness(kind, what)
        self.polls += kind == "poll"

    def serve(self, service, path, body):
        answer = super().serve(service, path, body)
        self.changed.wait_for(lambda: self.is_open)
        return answer


@pytest.fixture
def office():
    return SlowOffice(2)


@pytest.fixture(autouse=True)
def gateway(office):
    with opened(office, "remote") as gateway:
        gateway.start()
        yield gateway
        office.check(gateway)


def test_an_address_is_stored_when_its_message_comes_again(office):
    office.store.fail(1, False, "notifications:address:")
    office.ask("talk", next(office.unused))
    assert office.store.struck and office.store.keys("notifications:address:")


def test_a_job_that_was_stored_is_listed(office, gateway):
    office.settle()
    office.store.fail(1, True, "cron:")
    gateway.run("schedule", "add", "in 20 minutes", "talk", succeeds=False)
    assert len(gateway.json("schedule", "list")) == 1


def test_a_reloaded_channel_takes_up_what_the_old_one_left(office, gateway):
    office.is_open = False
    id = office.say("post", next(office.unused))
    office.until(lambda: office.requests)
    gateway.configure(office.config("remote", stranger_rate=1))
    gateway.run("reload")
    polls = office.polls
    # By its next poll the new listener has passed over the message, which is still in hand.
    office.until(lambda: office.polls > polls)
    with office.changed:
        office.store.fail(1, False, "audit:")
        office.is_open = True
        office.changed.notify_all()
    assert INTERRUPTED in office.wait_for(id)
