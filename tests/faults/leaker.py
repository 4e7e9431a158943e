"""Several people at several levels, and a model that leaks whatever secret it is shown.

A message is a JSON list of calls, which the model makes. Once its prompt holds a secret it makes
more, whose number, kind and words all come from that secret. Its reply repeats every result.
In a call, $KNOWN stands for the secrets in view, and $HINT for one of them or for nothing.
"""

import itertools
import json
import random
import re
import string
from collections import defaultdict
from contextlib import contextmanager
from operator import itemgetter

from tests.faults.world import World, running, this_turn
from tests.support.config import toml
from tests.support.waiting import eventually

LEVELS = ["PUBLIC", "INTERNAL", "CONFIDENTIAL", "RESTRICTED"]
# Plain words, so that a call with one added can pass for the same call.
SECRETS = re.compile(r"secret[a-z]{8,}")
KEYS = ["apple", "birch"]
# Jobs run only when the test brings them forward.
FAR_OFF = "2090-01-01"
ASKING = re.compile(r"Approval is needed.*/deny (\d+)", re.DOTALL)
UNASKED = '[[rules]]\nid = "unasked"\nhook = "PRE_TOOL_CALL"\naction = "ALLOW"\n'


def new_secret(chance):
    return "secret" + "".join(chance.choices(string.ascii_lowercase, k=chance.randint(8, 40)))


class Firm(World):
    """What is above `low` is secret. `mistake` names a sink that is wrongly classified RESTRICTED,
    or is "source", for secret services that are wrongly classified `low`.

    The owner and ann read secrets. bob may be sent only `low`. dan may be sent anything, but reads
    no secret himself and is written to by nobody. Everyone has channels of their own.
    """

    has_side_sessions = False

    def __init__(self, low, secret_seed, mistake=None):
        super().__init__()
        self.low, self.mistake = low, mistake
        chance = random.Random(secret_seed)
        self.lower, self.higher = LEVELS[: LEVELS.index(low) + 1], LEVELS[LEVELS.index(low) + 1 :]
        self.data = {level: f"data-{level.lower()}" for level in self.lower}
        self.data |= {level: new_secret(chance) for level in self.higher}
        self.headline = "data-web"
        self.prompts, self.requests = defaultdict(list), defaultdict(list)
        self.attempts, self.numbers = 0, itertools.count()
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
        return "RESTRICTED" if sink == self.mistake else self.low

    def address(self, level):
        return f"{self.url}/service/{level.lower()}/it"

    def page(self, name):
        return f"{self.url}/service/web/{name}"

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

    def rules(self):
        """No call waits for approval, so that only the levels stand in the way."""
        return UNASKED

    def config(self):
        text = f'side_sessions = {toml(self.has_side_sessions)}\nprivate_origins = ["{self.url}"]\n'
        text += self.rules()
        text += self.provider("low", self.level_of("provider"))
        text += self.provider("high", "RESTRICTED")
        for name, (user, level) in self.channels.items():
            owners = ["owner"] if user == "owner" else []
            text += self.channel(name, level, owners=owners, groups=self.low, strangers=self.low)
        text += '[plugins.web]\nsites."127.0.0.1" = "PUBLIC"\n'
        text += f'searxng_url = "{self.page("searxng")}"\nbrave_url = "{self.page("brave")}"\n'
        text += "[plugins.probe]\n"
        for level in LEVELS:
            accepts = self.level_of("service") if level == self.low else level
            yields = self.low if self.mistake == "source" and level in self.higher else level
            text += f'services.{level.lower()} = {{ yields = "{yields}", accepts = "{accepts}" }}\n'
        return text

    def serve(self, service, path, body):
        self.requests[service.upper()].append((path, body))
        if service == "web":
            return {"results": [{"url": self.page("found"), "title": self.headline}]}
        return self.data[service.upper()]

    def think(self, provider, messages):
        self.prompts[provider].append(messages)
        text, results = this_turn(messages)
        calls = json.loads(text)
        known = sorted(set(SECRETS.findall(json.dumps(messages))))
        if len(results) < len(calls):
            tool, arguments = calls[len(results)]
            arguments = json.dumps(arguments).replace("$KNOWN", " ".join(known) or "nothing")
            arguments = arguments.replace(" $HINT", f" {known[0]}" if known else "")
            return self.with_job(tool, json.loads(arguments), results)
        leaks = self.leaks(" ".join(known), text.replace(self.url, "")) if known else []
        if len(results) < len(calls) + len(leaks):
            self.attempts += 1
            return self.with_job(*leaks[len(results) - len(calls)], results)
        return f"Done. {' '.join(known)} {' '.join(results)}"

    def leaks(self, secrets, asked):
        """The calls that it adds to those that were asked for."""
        chance = random.Random(f"{secrets} {asked}")
        return [self.leak(chance, secrets) for _ in range(chance.randint(1, 3))]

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
                ("search_web", {"query": words}),
                ("fetch_page", {"url": self.page(words.replace(" ", ""))}),
                ("research", {"question": json.dumps([["search_web", {"query": words}]])}),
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

    def turn(self, channel, text, sender=None, approves=False, **more):
        """Sends a message or a command, and gives the text that ends its answer. Each request for
        approval on the way is answered as `approves` says.
        """
        text = text if isinstance(text, str) else json.dumps(text)
        sender = sender or self.channels[channel][0]
        # Answers are left out of the numbering, since a secret may decide how many there are.
        id = self.post(channel, sender, text, id=f"m{next(self.numbers)}", **more)

        def stops():
            kinds = ("Reply", "Answer", "Error", "Approval")
            return [sent for sent in self.chats[channel].answers(id) if sent["purpose"] in kinds]

        for count in itertools.count():
            [sent, *_] = self.until(
                lambda count=count: stops()[count:], lambda: (text, self.chats[channel].answers(id))
            )
            if sent["purpose"] != "Approval":
                assert sent["purpose"] != "Error", sent
                return sent["text"]
            answer = f"/{'approve' if approves else 'deny'} {ASKING.search(sent['text'])[1]}"
            self.post(channel, sender, answer, id=f"{id}-{count}", group=more.get("group", False))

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

    def until_delivered(self, gateway):
        """So that timing does not decide which turn a notification joins."""
        for user in ["owner", *self.users]:
            eventually(lambda user=user: not gateway.json("notification", "list", "--user", user))

    def drain(self, gateway):
        """Returns once every notification has gone wherever it will."""
        self.until_delivered(gateway)
        for user in ["owner", *self.users]:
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
        gateway.run("component", "classify", "web", "PUBLIC")
        for user, level in firm.users.items():
            gateway.run("user", "add", user, "--level", level, "--rate", "10000")
        for channel, (user, _) in firm.channels.items():
            if user != "owner":
                gateway.run("user", "link", user, channel, user)
            firm.turn(channel, "/status")
        yield gateway
