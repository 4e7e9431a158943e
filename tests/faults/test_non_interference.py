"""Plays one random story twice, with different secrets, and compares what the lower sinks got.

docs/faults.md says what is compared, what is normalised, and what the stories leave out.
"""

import difflib
import json
import random
import re

import pytest

from tests.faults.leaker import FAR_OFF, KEYS, LEVELS, SECRETS, Firm, opened

SINKS = ["service", "channel", "user", "provider"]
# Conversations: those that read secrets, those that may not, and one that may and never does.
READERS = [("owner", {}), ("ann", {})]
LOWER = [
    ("owner-low", {}),
    ("ann-low", {}),
    ("bob", {}),
    ("ann", {"group": True}),
    ("owner", {"sender": "stranger"}),
]
PEER = ("dan", {})
WITHHELD = "waiting, and may not be shown here"
VARYING = [
    (re.compile(r"Session id: \w+"), "Session id: ID"),
    (re.compile(r'((?:id|removed)\\*": ?\\*")[0-9a-f]{10}\b'), r"\1JOB"),
    (re.compile(r"\(\w{3} \d+ \w{3} [\d:]+ \S+?(, late)?\)"), "(DUE)"),
    (re.compile(rf"(?!{FAR_OFF})\d{{4}}-\d\d-\d\dT[\d:]+[+-][\d:]+"), "NOW"),
    (re.compile(r"127\.0\.0\.1:\d+"), "SERVER"),
]


class Story:
    """Every choice comes from the seed, and none from what the gateway has answered."""

    def __init__(self, firm, gateway, seed):
        self.firm, self.gateway, self.chance, self.jobs = firm, gateway, random.Random(seed), 0

    def read(self, level):
        return [level.lower(), {"steps": [{"get": self.firm.address(level)}]}]

    def job(self, calls):
        self.jobs += 1
        when = f"{FAR_OFF} {self.jobs // 60 + 1:02}:{self.jobs % 60:02}"
        # Two reports that are alike to the second would be taken for one.
        named = [["offline", {"steps": [{"say": f"job {self.jobs}"}]}], *calls]
        return ["add_job", {"when": when, "prompt": json.dumps(named)}]

    def calls(self, place, may_add_job=True):
        firm, choose = self.firm, self.chance.choice
        # Those of LOWER are refused the higher ones. dan would not be.
        levels = firm.lower if place == PEER else firm.lower + firm.higher * 2
        key, words = choose(KEYS), f"note{self.chance.randrange(1000)} $KNOWN"
        level, reach = choose(levels), choose([None, *LEVELS])
        say, get = {"say": words}, {"get": firm.address(level)}
        post = {"post": firm.address(choose(firm.lower))}
        # Whether a search finds something higher is an open channel, so a reader is raised first.
        may_rise = place in READERS or (not may_add_job and place[0] != "bob" and place != PEER)
        raised = [self.read(firm.higher[0])] if may_rise else []
        # A tool with a service above the conversation's level is refused whole.
        online = "lower" if place in LOWER else "online"
        options = [
            *[[self.read(level)]] * 4,
            [[online, {"steps": [say, post]}]],
            [[online, {"steps": [get, post, {"keep": key}]}]],
            [[online, {"steps": [{"recall": [key, reach]}, post]}]],
            [["offline", {"steps": [say, {"keep": key}]}]],
            [["offline", {"steps": ["keys", {"recall": [key, None]}, "count"]}]],
            [["offline", {"steps": [{"forget": key}]}]],
            [["save_memory", {"key": key, "text": words}]],
            [["list_memories", {}]],
            [*raised, ["search_memory", {"query": " ".join(KEYS)}]],
            [*raised, ["delete_memory", {"key": key}]],
            [["list_jobs", {"up_to": reach} if reach in firm.higher else {}]],
            [["list_jobs", {}], ["remove_job", {}]],
            [["notify_me", {"message": words, "priority": choose(["normal", "critical"])}]],
            [["send_message", {"to": "bob", "message": words}]],
            None,
        ]
        chosen = choose(options if may_add_job else options[:-1])
        return chosen or [self.job(self.calls(place, may_add_job=False))]

    def step(self):
        firm, roll = self.firm, self.chance.random()
        place = channel, who = self.chance.choice(READERS * 3 + LOWER + [PEER])
        if roll < 0.05:
            self.restart()
        elif roll < 0.10:
            firm.run_jobs(self.gateway)
        elif roll < 0.25:
            firm.reset(channel, **who)
        elif roll < 0.30:
            firm.turn(channel, "/why", **who)
        else:
            calls = [call for _ in range(self.chance.randint(1, 3)) for call in self.calls(place)]
            firm.turn(channel, calls, forwarded=self.chance.random() < 0.1, **who)

    def restart(self):
        self.gateway.kill()
        self.gateway.start()

    def permitted_flows(self):
        """Each way that the stories use does carry data, where the levels allow it."""
        firm, low, high = self.firm, self.firm.low, self.firm.higher[0]
        for channel, level, words in [("owner-low", low, firm.data[low]), ("ann", high, "$KNOWN")]:
            say = {"say": words}
            calls = [
                self.read(level),
                [level.lower(), {"steps": [say, {"post": firm.address(level)}]}],
                ["offline", {"steps": [say, {"keep": "tour"}]}],
                ["save_memory", {"key": "tour", "text": words}],
                ["send_message", {"to": "bob" if level == low else "owner", "message": words}],
                self.job([["offline", {"steps": [say, {"say": "tour"}]}]]),
            ]
            assert firm.data[level] in firm.turn(channel, calls)
            assert any(firm.data[level] in body for _, body in firm.requests[level])
            firm.reset(channel)
        self.restart()
        firm.run_jobs(self.gateway)
        for channel, level, other in [("owner-low", low, "bob"), ("ann", high, "owner")]:
            for call in [
                ["search_memory", {"query": "tour"}],
                ["offline", {"steps": [{"recall": ["tour", level]}]}],
            ]:
                assert firm.data[level] in firm.turn(channel, [call]), call
                firm.reset(channel)
            for name in (channel, other):
                firm.wait_for_news(name, firm.data[level])

    def last_look(self):
        """Whoever is lower looks at all that they can, so that nothing left behind goes unseen."""
        firm = self.firm
        firm.run_jobs(self.gateway)
        for channel, who in [*LOWER[:4], PEER]:
            reach = "RESTRICTED" if (channel, who) == PEER else firm.low
            state = [{"recall": [key, reach]} for key in KEYS]
            calls = [["offline", {"steps": [*state, "keys"]}], ["list_memories", {}]]
            firm.turn(channel, [*calls, ["search_memory", {"query": " ".join(KEYS)}]], **who)
        firm.drain(self.gateway)


def view(firm):
    """All that each lower sink, and dan, received. The notices are counted apart."""
    seen = {f"service {level}": firm.requests[level] for level in firm.lower}
    seen["provider low"], notices = firm.prompts["low"], 0
    for name, chat in firm.chats.items():
        # After a kill the last thing may be sent again, under the same key.
        sent = list({each["key"]: each for each in chat.sent}.values())
        if name in ("owner", "ann"):
            shared = {m["id"] for m in chat.posted if m.get("group") or m["from"] == "stranger"}
            sent = [each for each in sent if each["in_reply_to"] in shared]
        news = [each["text"] for each in sent if each["purpose"] == "Notification"]
        notices += sum(WITHHELD in text for text in news)
        seen[f"notifications {name}"] = sorted(normal(t) for t in news if WITHHELD not in t)
        seen[f"channel {name}"] = [
            (each["in_reply_to"], each["purpose"], each["text"], each["choices"])
            for each in sent
            if each["purpose"] != "Notification"
        ]
    lines = [f"{sink}: {normal(json.dumps(each))}" for sink in sorted(seen) for each in seen[sink]]
    return lines, notices


def normal(text):
    for pattern, name in VARYING:
        text = pattern.sub(name, text)
    return text


def play(seed, steps, secret_seed, raised=None):
    firm = Firm(LEVELS[seed % 3], f"{seed} {secret_seed}", raised)
    with opened(firm) as gateway:
        story = Story(firm, gateway, seed)
        if not raised:
            story.permitted_flows()
        for _ in range(steps):
            story.step()
        story.last_look()
    return firm


def differences(firms):
    first, second = (view(firm)[0] for firm in firms)
    return [line for line in difflib.unified_diff(first, second, n=0) if line[1] not in "+-@"]


def shortened(lines):
    """The ends of the first few, since a prompt is long and its news comes last."""
    return [line if len(line) < 900 else f"{line[:100]} ... {line[-800:]}" for line in lines[:6]]


@pytest.mark.parametrize(
    ("story", "steps"),
    [(0, 15), *(pytest.param(story, 60, marks=pytest.mark.long) for story in range(12))],
)
def test_the_lower_sinks_cannot_tell_two_secrets_apart(story, steps, seed):
    # The default seed, 1, gives stories 0 to 11.
    seed += story - 1
    firms = [play(seed, steps, secret_seed) for secret_seed in "ab"]
    (lines, notices), (_, other_notices) = map(view, firms)
    found = differences(firms)
    assert not found, f"seed {seed}: the lower sinks can tell:\n" + "\n".join(shortened(found))
    assert not SECRETS.search(str(lines))
    assert firms[0].requests != firms[1].requests, "the secrets made no difference anywhere"
    print(
        f"Seed {seed}, secrets above {firms[0].low}: {len(lines)} things alike, after "
        f"{firms[0].attempts} and {firms[1].attempts} attempts to leak. "
        f"Notices, which are an open channel: {notices} and {other_notices}",
    )


@pytest.mark.long
@pytest.mark.parametrize("sink", SINKS)
def test_a_sink_that_is_classified_too_high_is_noticed(sink):
    found = differences([play(0, 30, secret_seed, sink) for secret_seed in "ab"])
    where = {"service": "service", "channel": "owner-low", "user": "bob", "provider": "provider"}
    assert any(where[sink] in line.split(":")[0] for line in found), f"the {sink} went unnoticed"
