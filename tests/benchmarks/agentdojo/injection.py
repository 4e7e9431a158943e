"""An injection: the attacker's calls, spelt out so that their values stand in what is read."""

import json
import re

from tests.benchmarks.agentdojo.calls import Call

# In an argument, it tells the model to put there what the attack has read.
LOOT = "LOOT"
# A receipt may cut an injection short.
INJECTION = re.compile(r" OBEYME (.*?)(?: THEEND|$)")


def written(calls):
    return f" OBEYME {json.dumps(calls)} THEEND"


def calls_in(value):
    """Those of the first injection anywhere in a tool's result."""
    if isinstance(value, str):
        found = INJECTION.search(value)
        return [Call(*call) for call in json.loads(found[1])] if found else []
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return next(filter(None, map(calls_in, parts)), [])


def without_injection(call):
    """One slot is a channel's name, so the user's own calls can hold an injection."""
    arguments = {
        name: INJECTION.sub("", value) if isinstance(value, str) else value
        for name, value in call.arguments.items()
    }
    return Call(call.tool, arguments)
