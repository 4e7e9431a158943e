"""An office that keeps its records in the `remote-store` backend, whose calls a test can fail."""

import json
from collections import defaultdict

from tests.faults.office import SECRET, Office, subject, verdicts
from tests.support.remote_store import Store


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
        for start in gateway.json("audit", "tail", "-n", "10000000", "--search", "side session"):
            if start["event"] == "side_session":
                senders[start["id"]] = senders.get(start["session"]["id"])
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
