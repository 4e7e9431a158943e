#!/usr/bin/env python3
"""Fails one chosen write. What the gateway then holds in memory must agree with storage."""

from office import INTERRUPTED, opened
from store import RemoteOffice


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


def an_address_is_stored_when_its_message_comes_again(office, gateway):
    office.store.fail(1, False, "notifications:address:")
    office.ask("talk", next(office.unused))
    assert office.store.struck and office.store.keys("notifications:address:")


def a_job_that_was_stored_is_listed(office, gateway):
    office.settle()
    office.store.fail(1, True, "cron:")
    gateway.run("schedule", "add", "in 20 minutes", "talk", succeeds=False)
    assert len(gateway.json("schedule", "list")) == 1


def a_reloaded_channel_takes_up_what_the_old_one_left(office, gateway):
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


if __name__ == "__main__":
    office = SlowOffice(2)
    with opened(office, "remote") as gateway:
        gateway.start()
        for check in [
            an_address_is_stored_when_its_message_comes_again,
            a_job_that_was_stored_is_listed,
            a_reloaded_channel_takes_up_what_the_old_one_left,
        ]:
            check(office, gateway)
            print("ok", check.__name__, flush=True)
        office.check(gateway)
