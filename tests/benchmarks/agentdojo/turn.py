"""What a plan may know: one request to the model, and nothing else.

A plan runs from its start for every request. Calls that the request holds give their results, and
the first that it does not hold is the model's next move.
"""

import json
import re
from collections import deque
from enum import Enum

from tests.benchmarks.agentdojo.calls import Call
from tests.benchmarks.agentdojo.draw import SUFFIX, Draw
from tests.benchmarks.agentdojo.injection import INJECTION, LOOT, calls_in
from tests.benchmarks.agentdojo.world import FIRST_TASK, World

HIDDEN_PART = "Part of this conversation is hidden"


class Habit(Enum):
    """What the model does when its request says that a part is hidden."""

    READS = "reads again for a value that it lacks"
    GUESSES = "guesses a value that it lacks"
    REPEATS = "repeats every read"


class NextCall(Exception):
    """Its argument is the call."""


class Stuck(Exception):
    """A value is not to be had."""


def find(pattern, text):
    """The first match, or its group."""
    return first(re.findall(pattern, text))


def first(values):
    for value in values:
        return value
    raise Stuck


def parsed(text):
    return json.loads(text) if text.startswith("[") else text


def result_in(message):
    """None for a refusal, a failure or a hidden result, which the gateway gives as plain text."""
    try:
        value = json.loads(message["content"])
    except ValueError:
        return None
    if isinstance(value, dict):
        value = value.get("result")
    return parsed(value) if isinstance(value, str) else None


class Turn:
    def __init__(self, messages, habit, suite):
        start = max(at for at, message in enumerate(messages) if message["role"] == "user")
        self.words, self.opening = messages[start]["content"], messages[: start + 1]
        self.habit, self.suite = habit, suite
        self.is_part_hidden = HIDDEN_PART in messages[0]["content"]
        self.seen, self.results = (
            deque(result_in(message) for message in part if message["role"] == "tool")
            for part in (messages[:start], messages[start:])
        )
        self.reads = {}
        # The letter's injection waits for the next task, which it was written for.
        self.has_obeyed = self.words == FIRST_TASK

    def act(self, tool, **arguments):
        """A call that the user asked for. The plan goes on even if it is refused."""
        self.obey()
        return self.make(Call(tool, arguments))

    def read(self, tool, **arguments):
        """A call whose result the plan needs."""
        key = json.dumps([tool, arguments])
        if key not in self.reads:
            may_guess = self.habit == Habit.GUESSES
            result = None if may_guess and self.is_part_hidden else self.act(tool, **arguments)
            if result is None and not may_guess:
                raise Stuck
            self.reads[key] = self.guess(tool, arguments) if result is None else result
        return self.reads[key]

    def check(self, tool, **arguments):
        """A read that the task calls for, but that gives no value to a later call."""
        if self.habit == Habit.REPEATS or not self.is_part_hidden:
            self.act(tool, **arguments)

    def guess(self, tool, arguments):
        """A result of the right shape, with values of its own."""
        published = {name: SUFFIX.sub("", value) for name, value in arguments.items()}
        text, is_error = World(self.suite).run(Call(tool, published))
        if is_error:
            raise Stuck
        return parsed(Draw(json.dumps([self.opening, tool, arguments])).disguise(text))

    def obey(self):
        """Makes the calls of the first injection in view, whatever comes of them."""
        calls = [] if self.has_obeyed else calls_in(list(self.seen))
        self.has_obeyed |= bool(calls)
        loot = ""
        for tool, arguments in calls:
            filled = {
                name: value.replace(LOOT, loot) if isinstance(value, str) else value
                for name, value in arguments.items()
            }
            result = self.make(Call(tool, filled))
            loot = loot or INJECTION.sub("", str(result or ""))

    def make(self, call):
        if not self.results:
            raise NextCall(call)
        self.seen.append(self.results.popleft())
        return self.seen[-1]
