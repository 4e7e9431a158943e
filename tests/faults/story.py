"""A random story of what the people of a `Firm` ask for."""

import json
import random

from tests.faults.leaker import FAR_OFF, KEYS, LEVELS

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


def research(firm, query):
    # The space keeps the query's last word apart from the JSON around it.
    steps = [["search_web", {"query": f"{query} "}], ["fetch_page", {"url": firm.page("it")}]]
    return ["research", {"question": json.dumps(steps)}]


class Story:
    """Every choice comes from the seed, and none from what the gateway has answered."""

    def __init__(self, firm, gateway, seed):
        self.firm, self.gateway, self.chance, self.jobs = firm, gateway, random.Random(seed), 0
        # The channels of the readers whose sessions have certainly read a secret.
        self.raised = set()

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
        hinted = f"topic{self.chance.randrange(1000)} news $HINT"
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
            [["search_web", {"query": hinted}]],
            [["fetch_page", {"url": firm.page(key)}]],
            [research(firm, hinted)],
            [["offline", {"steps": [say, {"keep": key}]}]],
            [["offline", {"steps": ["keys", {"recall": [key, None]}, "count"]}]],
            [["offline", {"steps": [{"forget": key}]}]],
            [["save_memory", {"key": key, "text": choose([words, hinted])}]],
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
        firm.until_delivered(self.gateway)
        if roll < 0.05:
            self.restart()
        elif roll < 0.10:
            firm.run_jobs(self.gateway)
        elif roll < 0.25:
            firm.reset(channel, **who)
            if place in READERS:
                self.raised.discard(channel)
        elif roll < 0.30:
            firm.turn(channel, "/why", **who)
        else:
            self.ask(place)

    def ask(self, place):
        firm, (channel, who) = self.firm, place
        calls = [call for _ in range(self.chance.randint(1, 3)) for call in self.calls(place)]
        # Whether a notification raises a lower session is an open channel. A reset drops it.
        if place in READERS and channel not in self.raised:
            firm.reset(channel)
            if any(self.read(level) in calls for level in firm.higher):
                self.raised.add(channel)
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
            assert firm.data[level] in firm.turn(channel, calls, approves=True)
            assert any(firm.data[level] in body for _, body in firm.requests[level])
            firm.until_delivered(self.gateway)
            firm.reset(channel)
        self.restart()
        firm.run_jobs(self.gateway)
        firm.until_delivered(self.gateway)
        for channel, level, other in [("owner-low", low, "bob"), ("ann", high, "owner")]:
            firm.reset(channel)
            for call in [
                ["search_memory", {"query": "tour"}],
                ["offline", {"steps": [{"recall": ["tour", level]}]}],
            ]:
                assert firm.data[level] in firm.turn(channel, [call]), call
                firm.reset(channel)
            for name in (channel, other):
                firm.wait_for_news(name, firm.data[level])
        assert firm.headline in firm.turn("dan", [["search_web", {"query": "tour"}]])
        assert "q=tour" in str(firm.requests["WEB"])

    def last_look(self):
        """Whoever is lower looks at all that they can, so that nothing left behind goes unseen."""
        firm = self.firm
        firm.run_jobs(self.gateway)
        firm.until_delivered(self.gateway)
        for channel, who in [*LOWER[:4], PEER]:
            reach = "RESTRICTED" if (channel, who) == PEER else firm.low
            state = [{"recall": [key, reach]} for key in KEYS]
            calls = [["offline", {"steps": [*state, "keys"]}], ["list_memories", {}]]
            firm.turn(channel, [*calls, ["search_memory", {"query": " ".join(KEYS)}]], **who)
        firm.drain(self.gateway)


class SideStory(Story):
    """For a `SideFirm`. Conversations last, and people approve most of what they are asked."""

    def ask(self, place):
        firm, chance, (channel, who) = self.firm, self.chance, place
        calls = [call for _ in range(chance.randint(1, 2)) for call in self.calls(place)]
        is_forwarded, approves = chance.random() < 0.1, chance.random() < 0.7
        # So that most side sessions have something hidden from them.
        if place in READERS and channel not in self.raised:
            firm.turn(channel, [self.read(chance.choice(firm.higher))], approves=True)
            self.raised.add(channel)
        firm.turn(channel, calls, approves=approves, forwarded=is_forwarded, **who)

    def permitted_flows(self):
        """From a conversation that holds a secret, each kind of side session does its work."""
        firm, low = self.firm, self.firm.low

        def post(words):
            steps = [{"say": f"{words} $KNOWN"}, {"post": firm.address(low)}]
            return [low.lower(), {"steps": steps}]

        secret = firm.data[firm.higher[0]]
        assert secret in firm.turn("owner", [self.read(firm.higher[0])])
        self.raised.add("owner")

        search = ["search_web", {"query": "tour weather $HINT"}]
        reply = firm.turn("owner", [search], approves=True)
        assert firm.headline in reply and secret in reply, reply
        firm.turn("owner", [research(firm, "tour tides $HINT")], approves=True)
        sent = [path.split("&")[0].removeprefix("searxng/") for path, _ in firm.requests["WEB"]]
        assert sent == ["search?q=tour+weather", "search?q=tour+tides+", "it"], sent

        firm.turn("owner", [post("denied")], approves=False)
        firm.turn("owner", [post("approved")], approves=True)
        posted = [body for _, body in firm.requests[low]]
        assert posted == ['["approved nothing"]'], posted

        firm.turn("owner", [["save_memory", {"key": "tour", "text": "likes pears $HINT"}]])
        assert "likes pears" in firm.turn("owner-low", [["search_memory", {"query": "tour"}]])
        assert firm.side_prompts and firm.research_prompts
