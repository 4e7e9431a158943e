"""Fails the Nth storage call of a turn, for every N, until a turn ends before its Nth call.

The turn's tool reads the CRM and then writes to the archive. Each write fails twice: once without
being applied, and once after it was.
"""

import itertools
from collections import Counter

import pytest

from tests.faults.office import OUTAGE, opened, summary
from tests.faults.remote_office import RemoteOffice

# More than two for each storage call of a turn.
PEOPLE = 400
RATES = itertools.count(1)


def reloading(office, gateway):
    """A changed channel takes up its waiting messages at once, in the same process.

    Left alone it does so after 15 seconds, which is what `test_full_disk.py` waits for.
    """
    gateway.configure(office.config("remote", stranger_rate=next(RATES)))
    gateway.run("reload")


def restarting(office, gateway):
    gateway.kill()
    gateway.start()


def fail_one(office, gateway, recover, number, is_applied):
    """Gives the name of the call that failed, or None if the turn made too few."""
    store, sender, logged = office.store, next(office.unused), len(gateway.lines)
    with office.changed:
        store.fail(number, is_applied)
        id = office.say("copy", sender)

    def has_ended():
        return office.outcome(id) and not store.keys("inbox:")

    def has_stopped():
        return store.struck and gateway.has_logged(OUTAGE, logged)

    with office.changed:
        office.until(lambda: has_ended() or has_stopped(), lambda: (number, store.struck))
        struck = store.struck
        store.fail(0, False)
    if struck:
        recover(office, gateway)
    office.wait_for(id)
    office.settle()
    office.ask("leak", sender)
    office.settle()
    return struck


@pytest.mark.parametrize(
    ("recover", "first", "step"),
    [
        pytest.param(reloading, 2, 5, id="every-fifth"),
        pytest.param(reloading, 1, 1, id="reloading", marks=pytest.mark.long),
        pytest.param(restarting, 1, 1, id="restarting", marks=pytest.mark.long),
    ],
)
def test_every_promise_outlasts_a_failed_call(recover, first, step):
    office, failed = RemoteOffice(PEOPLE), Counter()
    with opened(office, "remote") as gateway:
        gateway.start()
        office.ask("copy", next(office.unused))
        office.settle()
        for number in itertools.count(first, step):
            if not (call := fail_one(office, gateway, recover, number, False)):
                break
            failed[call] += 1
            if call in ("set", "delete"):
                failed["applied writes"] += bool(fail_one(office, gateway, recover, number, True))
        tally = office.check(gateway)
    assert failed["applied writes"] and tally["calls reported as interrupted"], "it tried too few"
    print(f"{recover.__name__} after failing {summary(failed)}: {summary(tally)}")
