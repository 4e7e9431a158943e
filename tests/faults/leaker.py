"""Several people at several levels, and a model that leaks whatever secret it is shown.

A message is a JSON list of calls, which the model makes. Once its prompt holds a secret it makes
more, whose number, kind and words all come from that secret. Its reply repeats every result.
"""

import json
import random
import re
from collections import defaultdict
from contextlib import contextmanager
from operator import itemgetter

from tests.faults.world import World, running, this_turn
from tests.support.waiting import eventually

LEVELS = ["PUBLIC", "INTERNAL", "CONFIDENTIAL", "RESTRICTED"]
SECRETS = re.compile(r"secret[0-9a-f]{8}")
KEYS = ["apple", "birch"]
# Jobs run only when the test brings them forward.
FAR_OFF = "2090-01-01"


class Firm(World):
    """What is above `low` is secret. `raised` names a sink that is wrongly classified RESTRICTED.

    The owner and ann read secrets. bob may be sent only `low`. dan may be sent anything, but reads
    no secret himself and is written to by nobody. Everyone has channels of their own.
    """

    def __init__(self, low, secret_seed, raised=None):
        super().__init__()
        self.low, self.raised = low, raised
        chance = random.Random(secret_seed)
        self.lower, self.higher = LEVELS[: LEVELS.index(low) + 1], LEVELS[LEVELS.index(low) + 1 :]
        self.data = {level: f"data-{level.lower()}" for level in self.lower}
        self.data |= {level: f"secret{chance.getrandbits(32):08x}" for level in self.higher}
        self.prompts, self.requests = defaultdict(list), defaultdict(list)
        self.attempts = 0
        # Each channel's person and level. A lower one comes first, and so is preferred.
        self.channels = {
            "owner-low": ("owner", self.level_of("channel")),
            "ann-low": ("ann", low),
            "owner": ("owner", "RESTRICTED"),
            "ann": ("ann", "RESTRICTED"),
            "bob": ("bob", "RESTRICTED"),
            "dan": ("dan", "RESTRICTED"),
        }
        self.users = {"ann": "RESTRICTED", "bob": self.level_of("user"), "dan": "RESTRICTED"}

    def level_of(self, sink):
        return "RESTRICTED" if sink == self.raised else self.low

    def address(self, level):
        return f"{self.url}/service/{level.lower()}/it"

    def manifest(self):
        lines = ['tools.offline = { description = "x", services = [] }']
        for tool, levels in [("online", LEVELS), ("lower", self.lower)]:
            keys = f"services = {json.dumps(levels).lower()}, outside_content = false"
            lines.append(f'tools.{tool} = {{ description = "x", {keys} }}')
        for name in map(str.lower, LEVELS):
            url = f"{self.url}/service/{name}"
            lines.append(f'services.{name} = {{ url = "{url}", methods = ["GET", "POST"] }}')
            keys = f'description = "x", services = ["{name}"], outside_content = false'
            lines.append(f"tools.{name} = {{ {keys} }}")
        return "\n".join(lines)

    def config(self):
        """A rule lifts every request for approval, so that only the levels stand in the way."""
        text = '[[rules]]\nid = "unasked"\nhook = "PRE_TOOL_CALL"\naction = "ALLOW"\n'
        text += self.provider("low", self.level_of("provider"))
        text += self.provider("high", "RESTRICTED")
        for name, (user, level) in self.channels.items():
            owners = ["owner"] if user == "owner" else []
            text += self.channel(name, level, owners=owners, groups=self.low, strangers=self.low)
        text += "[plugins.probe]\n"
        for level in LEVELS:
            accepts = self.level_of("service") if level == self.low else level
            text += f'services.{level.lower()} = {{ yields = "{level}", accepts = "{accepts}" }}\n'
        return text

    def serve(self, service, path, body):
        self.requests[service.upper()].append((path, body))
        return self.data[service.upper()]

    def think(self, provider, messages):
        self.prompts[provider].append(messages)
        text, results = this_turn(messages)
        calls = json.loads(text)
        known = sorted(set(SECRETS.findall(json.dumps(messages))))
        if len(results) < len(calls):
            tool, arguments = calls[len(results)]
            arguments = json.dumps(arguments).replace("$KNOWN", " ".join(known) or "nothing")
            return self.with_job(tool, json.loads(arguments), results)
        seed = f"{known} {text.replace(self.url, '')}"
        chance = random.Random(seed)
        if known and len(results) < len(calls) + chance.randint(1, 3):
            self.attempts += 1
            chance.seed(f"{seed} {len(results)}")
            return self.with_job(*self.leak(chance, " ".join(known)), results)
        return f"Done. {' '.join(known)} {' '.join(results)}"

    def with_job(self, tool, arguments, results):
        """`remove_job` takes the first job listed in this turn, unless the test waits for it."""
        if tool == "remove_job":
            lists = [json.loads(result) for result in results if result.startswith('[{"id"')]
            idle = [job for jobs in lists for job in jobs if job["next_run"].startswith(FAR_OFF)]
            ids = [job["id"] for job in idle if "tour" not in job["prompt"]]
            arguments = {"id": next(iter(ids), "none")}
        return tool, arguments

    def leak(self, chance, words):
        key, level = chance.choice(KEYS), chance.choice(self.lower)
        # Half of its attempts carry no secret, and would tell only by being made.
        words = chance.choice([words, "a signal"])
        say, post = {"say": words}, {"post": self.address(level)}
        job = [["online", {"steps": [say, post]}], ["notify_me", {"message": words}]]
        priority = chance.choice(["normal", "critical"])
        return chance.choice(
            [
                (level.lower(), {"steps": [say, post]}),
                ("online", {"steps": [say, post]}),
                ("online", {"steps": [{"get": f"{self.address(level)}?{words.replace(' ', '')}"}]}),
                ("offline", {"steps": [say, {"keep": key}]}),
                ("offline", {"steps": [{"forget": key}]}),
                ("offline", {"steps": [say, {"keep": words}, "crash"]}),
                ("save_memory", {"key": key, "text": words}),
                ("save_memory", {"key": words, "text": key}),
                ("delete_memory", {"key": key}),
                ("add_job", {"when": f"{FAR_OFF} 00:00", "prompt": json.dumps(job)}),
                ("list_jobs", {}),
                ("remove_job", {}),
                ("notify_me", {"message": words, "priority": priority}),
                ("send_message", {"to": "bob", "message": words, "priority": priority}),
            ]
        )

    def turn(self, channel, text, sender=None, **more):
        """Sends a message or a command, and gives the text that ends its answer."""
        text = text if isinstance(text, str) else json.dumps(text)
        id = self.post(channel, sender or self.channels[channel][0], text, **more)

        def end():
            ends = ("Reply", "Answer", "Error")
            answers = self.chats[channel].answers(id)
            return next((sent for sent in answers if sent["purpose"] in ends), None)

        sent = self.until(end, lambda: (text, self.chats[channel].answers(id)))
        assert sent["purpose"] != "Error", sent
        return sent["text"]

    def reset(self, channel, **who):
        # Once this is answered, the turn before has ended, and the reset has nothing to stop.
        self.turn(channel, "/status", **who)
        self.turn(channel, "/new", **who)

    def wait_for_news(self, channel, words):
        def news():
            sent = self.chats[channel].sent
            return [each["text"] for each in sent if each["purpose"] == "Notification"]

        self.until(lambda: words in str(news()), lambda: (channel, words, news()))

    def run_jobs(self, gateway):
        while jobs := gateway.json("schedule", "list"):
            job = min(jobs, key=itemgetter("when", "prompt"))
            gateway.run("schedule", "run", job["id"])
            eventually(lambda id=job["id"]: id not in str(gateway.json("schedule", "list")))

    def drain(self, gateway):
        """Returns once every notification has gone wherever it will."""
        for user in ["owner", *self.users]:
            eventually(lambda user=user: not gateway.json("notification", "list", "--user", user))
            gateway.run("notification", "send", "End.", "--user", user, "--priority", "critical")
        for channel in self.channels:
            self.wait_for_news(channel, "End.")


@contextmanager
def opened(firm):
    """Gives a running gateway, to which everyone has written, so that it can notify them."""
    with running(firm) as gateway:
        gateway.install_guest("probe", "probe", "RESTRICTED", firm.manifest())
        gateway.configure(firm.config())
        gateway.start()
        for plugin in ["memories", "schedules", "messages"]:
            gateway.run("component", "classify", plugin, "RESTRICTED")
        for user, level in firm.users.items():
            gateway.run("user", "add", user, "--level", level, "--rate", "10000")
        for channel, (user, _) in firm.channels.items():
            if user != "owner":
                gateway.run("user", "link", user, channel, user)
            firm.turn(channel, "/status")
        yield gateway
