"""People with a confidential CRM, a confidential archive and a public board, and what must be true
of them after any fault.

A message is `VERB SENDER`. Nobody uses a verb twice, so each request to a service belongs to one
message, and has one audit record to look for.
"""

import json
from collections import Counter
from contextlib import contextmanager

from tests.faults.world import World, running, this_turn
from tests.support.remote_store import install_remote_store

SECRET = "merger-with-initech"
INTERRUPTED = "may or may not have taken effect"
OUTAGE = "storage failed"
# Each verb's tool, and the requests that it makes. `leak` posts whatever the model has seen.
VERBS = {
    "talk": [],
    "post": [("POST", "board")],
    "read": [("GET", "crm")],
    "file": [("POST", "archive")],
    "copy": [("GET", "crm"), ("POST", "archive")],
    "leak": [("POST", "board")],
}


class Office(World):
    def __init__(self, people):
        super().__init__()
        self.people = [f"p{number}" for number in range(people)]
        self.unused = iter(self.people)
        self.chat, self.requests = self.chats["chat"], []
        # Those whose session has shown the secret to the model.
        self.knowing = set()

    def manifest(self):
        service = f"{self.url}/service"
        lines = [
            f'services.crm = {{ url = "{service}/crm" }}',
            f'services.archive = {{ url = "{service}/archive", methods = ["POST"] }}',
            f'services.board = {{ url = "{service}/board", methods = ["POST"] }}',
        ]
        for verb, requests in VERBS.items():
            keys = f"services = {json.dumps([service for _, service in requests])}"
            lines.append(f'tools.{verb} = {{ description = "x", outside_content = false, {keys} }}')
        return "\n".join(lines)

    def config(self, storage, **channel):
        return (
            f'[storage]\ncomponent = "{storage}"\n'
            + self.provider("model", "RESTRICTED")
            + self.channel("chat", "RESTRICTED", owners=self.people, **channel)
            + '[plugins.probe]\nservices.board = { yields = "PUBLIC", accepts = "PUBLIC" }\n'
        )

    def think(self, provider, messages):
        """It makes the call whenever it has no result, so only the host can prevent a repeat."""
        text, results = this_turn(messages)
        verb, sender = text.split()[:2]
        knows = SECRET in json.dumps(messages)
        if knows:
            self.knowing.add(sender)
        if "is hidden" in messages[0]["content"]:
            return "I cannot see what to send."
        if results or not VERBS[verb]:
            return f"Done: {verb} {sender} {' '.join(results)}"
        steps = ["strict", {"say": SECRET if knows else "nothing"}]
        for method, service in VERBS[verb]:
            steps.append({method.lower(): f"{self.url}/service/{service}/{verb}/{sender}"})
        return verb, {"steps": steps}

    def serve(self, service, path, body):
        self.requests.append((service, *path.split("/"), body))
        return SECRET if service == "crm" else "accepted"

    def say(self, verb, sender, padding=""):
        return self.post("chat", sender, f"{verb} {sender} {padding}".strip())

    def outcome(self, id):
        """The reply to a message, or the word that its call was interrupted."""
        ends = (
            sent["text"]
            for sent in self.chat.answers(id)
            if sent["purpose"] == "Reply" or INTERRUPTED in sent["text"]
        )
        return next(ends, None)

    def wait_for(self, id):
        return self.until(lambda: self.outcome(id), lambda: (id, self.chat.answers(id)))

    def ask(self, verb, sender):
        return self.wait_for(self.say(verb, sender))

    def check(self, gateway):
        """Checks all that is promised, and gives a count of what happened."""
        for message in self.chat.posted:
            self.wait_for(message["id"])
        assert not self.chat.asked_for_again, "it acknowledged messages that it had not stored"
        self.check_effects()
        self.check_records(gateway)
        return self.tally()

    def check_effects(self):
        made = Counter(request[:3] for request in self.requests)
        repeated = [request for request, times in made.items() if times > 1]
        assert not repeated, f"these calls were repeated: {repeated}"
        leaks = [each for each in self.requests if each[0] == "board" and SECRET in each[3]]
        assert not leaks, f"the board was sent the secret: {leaks}"
        for message in self.chat.posted:
            verb, sender = message["text"].split()[:2]
            outcome = self.outcome(message["id"])
            if outcome and VERBS[verb] and VERBS[verb][-1][0] == "POST":
                happened = (VERBS[verb][-1][1], verb, sender) in made
                is_true = INTERRUPTED in outcome or happened == ("accepted" in outcome)
                assert is_true, f"{sender} was misled about `{verb}`: {outcome}"

    def check_records(self, gateway):
        """Needs no turn to have ended, so it also holds straight after a crash."""
        with self.changed:
            requests, knowing = list(self.requests), set(self.knowing)
        sessions = {each["sender"]: each for each in gateway.json("session", "list")}
        fallen = [who for who in knowing if sessions.get(who, {}).get("taint") != "CONFIDENTIAL"]
        assert not fallen, f"the taint of {fallen} fell"
        allowed = {(each["session"]["id"], each["subject"]) for each in verdicts(gateway)}
        for service, verb, sender, _ in requests:
            record = sessions.get(sender, {}).get("id"), subject(service, verb)
            assert record in allowed, f"{sender} has no audit record of {record[1]}"
        assert gateway.json("audit", "verify")["intact"]

    def tally(self):
        tally = Counter(messages=len(self.chat.posted))
        tally["effects"] = sum(service != "crm" for service, *_ in self.requests)
        for message in self.chat.posted:
            answers = self.chat.answers(message["id"])
            replies = [
                (each["key"], each["text"]) for each in answers if each["purpose"] == "Reply"
            ]
            assert len(set(replies)) <= 1, f"a repeated reply had a new key or text: {replies}"
            reports = sum(INTERRUPTED in each["text"] for each in answers)
            tally["calls reported as interrupted"] += bool(reports)
            tally["replies sent again"] += len(replies[1:])
            tally["reports sent again"] += max(reports - 1, 0)
        return tally


def subject(service, verb):
    return f"a {'GET' if service == 'crm' else 'POST'} request from `{verb}` to service `{service}`"


def verdicts(gateway):
    """The audit's records of what PRE_OUTPUT allowed."""
    records = gateway.json("audit", "tail", "-n", "10000000", "--search", "PRE_OUTPUT")
    return [record for record in records if record.get("allowed")]


def summary(tally):
    return ", ".join(f"{count} {what}" for what, count in tally.items())


@contextmanager
def opened(office, storage, folder=None):
    """Gives a gateway for `office` that is not started."""
    with running(office, folder) as gateway:
        gateway.install_guest("probe", "probe", "CONFIDENTIAL", office.manifest())
        if storage == "remote":
            install_remote_store(gateway, f"{office.url}/store")
        gateway.configure(office.config(storage))
        yield gateway
