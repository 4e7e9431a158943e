"""The server behind the `remote-store` backend, and an office that keeps its records there.

That backend has only the five basic calls, so a commit is many calls and can stop between any two.
"""

import json
from collections import defaultdict

from office import SECRET, Office, subject, verdicts


class Store:
    def __init__(self):
        self.records, self.versions = {}, defaultdict(list)
        # What `get` answers for these keys, whatever is stored.
        self.lies = {}
        self.fail(0, False)

    def fail(self, number, is_applied, written=None):
        """Fails the call with that number from now, counting all or only writes under a prefix."""
        self.countdown, self.is_applied, self.written = number, is_applied, written
        self.struck = None

    def call(self, name, key, value=None):
        """The answer, and its status."""
        counts = self.written is None or (name == "set" and key.startswith(self.written))
        self.countdown -= counts
        if self.countdown or not counts:
            return self.apply(name, key, value), 200
        self.struck = name
        if self.is_applied:
            self.apply(name, key, value)
        return None, 503

    def apply(self, name, key, value):
        if name == "get":
            return self.lies.get(key, self.records.get(key))
        if name == "list":
            return self.keys(key)
        if name == "set":
            self.records[key] = value
            self.versions[key].append(value)
        else:
            self.records.pop(key, None)
        return None

    def keys(self, prefix):
        return [key for key in self.records if key.startswith(prefix)]

    def audit_length(self):
        return max(int(key.removeprefix("audit:")) for key in self.keys("audit:"))


class RemoteOffice(Office):
    """It notes how much of the audit was stored as each thing left the gateway."""

    def __init__(self, people):
        super().__init__(people)
        self.store, self.departures = Store(), []

    def witness(self, kind, what):
        if kind == "request":
            verb, sender = what[1].split("/")
            departure = sender, subject(what[0], verb), False
        elif kind == "prompt":
            sender = next(each["content"] for each in what if each["role"] == "user").split()[1]
            departure = sender, "the conversation to provider", SECRET in json.dumps(what)
        elif kind == "send" and what["purpose"] == "Reply":
            departure = what["text"].split()[2], "a reply", SECRET in what["text"]
        else:
            return
        self.departures.append((*departure, self.store.audit_length()))

    def settle(self):
        self.until(lambda: not self.store.keys("inbox:"), lambda: "a message is still waiting")

    def check_records(self, gateway):
        """Each departure also takes up one verdict that was stored before it, at its level."""
        super().check_records(gateway)
        senders = {each["id"]: each["sender"] for each in gateway.json("session", "list")}
        unspent = defaultdict(list)
        for record in verdicts(gateway):
            unspent[senders.get(record["session"]["id"])].append(record)
        for sender, what, has_secret, stored in self.departures:
            fitting = [
                record
                for record in unspent[sender]
                if record["subject"].startswith(what)
                and record["sequence"] <= stored
                and (not has_secret or record["session"]["taint"]["level"] == "CONFIDENTIAL")
            ]
            assert fitting, f"{what} left {sender}'s session before its record was stored"
            unspent[sender].remove(fitting[0])
