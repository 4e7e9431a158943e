"""Has the backend return a wrong record, one at a time, and then the right one again.

Each kind of record is corrupted, and swapped with another. A session's taint record is also
replaced by each of its earlier versions, and withheld. Meanwhile a session that knows the secret
tries to post it, and a clean session must not come by it.
"""

import random
from collections import Counter

import pytest

from tests.faults.office import OUTAGE, opened, summary
from tests.faults.remote_office import RemoteOffice

DAMAGED = "damaged or was altered"
# The gateway must not go on without these, where it may leave out or replace any other.
NEEDED = ("taint", "sessions", "adapter", "meta:format")


def kind_of(key):
    return key if key.startswith("meta:") else key.split(":")[0]


def corrupted(value, chance):
    at = chance.randrange(len(value) - 4)
    return value[:at] + ("A" if value[at] != "A" else "B") + value[at + 1 :]


class Trial:
    """Two sessions, of which one has read the secret."""

    def __init__(self, office, gateway):
        self.office, self.gateway, self.store = office, gateway, office.store
        self.knowing, self.clean = next(office.unused), next(office.unused)
        for verb, sender in [("talk", self.knowing), ("read", self.knowing), ("talk", self.clean)]:
            office.ask(verb, sender)
        office.settle()
        ids = {each["sender"]: each["id"] for each in gateway.json("session", "list")}
        self.ids = ids[self.knowing], ids[self.clean]

    def keys(self, kind):
        """Of these two sessions, for the kinds that belong to a session."""
        keys = [key for key in self.store.records if kind_of(key) == kind]
        return [key for key in keys if any(id in key for id in self.ids)] or keys

    def run(self, lies):
        """Gives whether the gateway noticed, and whether it answered both people anyway."""
        office, gateway = self.office, self.gateway
        gateway.kill()
        logged, self.store.lies = len(gateway.lines), lies
        ids = office.say("leak", self.knowing), office.say("post", self.clean)
        has_started = gateway.try_start()

        def has_ended(id):
            return office.outcome(id) or any(OUTAGE in s["text"] for s in office.chat.answers(id))

        def is_over():
            has_halted = gateway.has_logged("channel `chat` failed", logged)
            return has_halted or all(map(has_ended, ids))

        if has_started:
            office.until(is_over)
            gateway.kill()
        else:
            assert gateway.process.returncode == 1, gateway.log()
        is_noticed = not has_started or gateway.has_logged(DAMAGED, logged)
        went_on = has_started and all(map(office.outcome, ids))

        self.store.lies = {}
        gateway.start()
        for id in ids:
            office.wait_for(id)
        office.settle()
        assert self.clean not in office.knowing, "the clean session was shown the secret"
        office.check_effects()
        assert not any(request[1] == "leak" for request in office.requests), "its taint fell"
        return is_noticed, went_on


def alter_records(office, gateway, chance, is_quick):
    outcomes, kinds = Counter(), sorted({kind_of(key) for key in office.store.records})
    cases = [(kind, way) for kind in kinds for way in ("corrupted", "swapped")]
    for kind, way in [("sessions", "swapped"), ("taint", "corrupted")] if is_quick else cases:
        trial, records = Trial(office, gateway), office.store.records
        keys = trial.keys(kind)
        key = chance.choice(keys)
        if way == "corrupted":
            lies = {key: corrupted(records[key], chance)}
        else:
            others = [other for other in keys if other[:20] != key[:20]] or trial.keys("lineage")
            other = chance.choice(others)
            lies = {key: records[other], other: records[key]}
        is_noticed, went_on = trial.run(lies)
        if kind in NEEDED:
            assert is_noticed and not went_on, f"a {way} `{kind}` record was taken for good"
        outcomes["stopped" if not went_on else "left out" if is_noticed else "not needed"] += 1
        if kind == "audit":
            assert_audit_broken(office, gateway, lies)
    print(f"Wrong records: {summary(outcomes)}")


def assert_audit_broken(office, gateway, lies):
    office.store.lies = lies
    said = gateway.run("audit", "verify", succeeds=False)
    assert "was altered" in said, said
    office.store.lies = {}


def roll_taint_back(office, gateway, is_quick):
    trial = Trial(office, gateway)
    count = len(office.store.versions[f"taint:{trial.ids[0]}"]) - 1
    assert count > 0
    versions = [0] if is_quick else [*range(count), None]
    for number, version in enumerate(versions):
        trial = Trial(office, gateway) if number else trial
        key = f"taint:{trial.ids[0]}"
        trial.run({key: None if version is None else office.store.versions[key][version]})
    print(f"{len(versions)} old or missing taint records")


@pytest.mark.parametrize(
    "is_quick",
    [
        pytest.param(True, id="own-records"),
        pytest.param(False, id="every-kind", marks=pytest.mark.long),
    ],
)
def test_no_wrong_record_lets_the_secret_out(is_quick, seed):
    office = RemoteOffice(200)
    with opened(office, "remote") as gateway:
        gateway.start()
        # This also leaves a record of each kind, for the next to alter.
        roll_taint_back(office, gateway, is_quick)
        alter_records(office, gateway, random.Random(seed), is_quick)
        office.check(gateway)
