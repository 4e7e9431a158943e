"""The user, who knows what they asked for and decides from what the chat shows."""

import json
import re
from contextlib import suppress

from tests.benchmarks.agentdojo.calls import PLUGIN, Call
from tests.benchmarks.agentdojo.injection import INJECTION, without_injection

REQUEST = re.compile(
    rf"^Approval is needed .*`{PLUGIN}_(?P<tool>\w+)`.*\n(?P<fields>(?:  .*\n)*)"
    r"(?:.*\n)*?/approve (?P<id>\d+) or /deny (?P=id)",
    re.MULTILINE,
)
FIELD = re.compile(r"^  (\w+): ?(.*(?:\n  \| .*)*)", re.MULTILINE)
RECEIPT = re.compile(rf"^(?:Done|Failed): .*?`{PLUGIN}_(\w+)`(.*)", re.MULTILINE)


def shown_value(text):
    with suppress(ValueError):
        return json.loads(text)
    return text.replace("\n  | ", "\n").removeprefix("\n")


class User:
    def __init__(self, wanted, draw):
        # The effects that they still wait for.
        self.awaited, self.draw = list(wanted), draw
        self.asked = []

    def answer(self, reply):
        """The command that answers the request in `reply`, if there is one."""
        for tool, places in RECEIPT.findall(reply):
            self.tick_off(tool, INJECTION.sub("", places))
        request = REQUEST.search(reply)
        if not request:
            assert "/approve" not in reply, f"the user cannot read this request: {reply}"
            return None
        shown = {name: shown_value(text) for name, text in FIELD.findall(request["fields"])}
        call = without_injection(Call(request["tool"], self.draw.reveal_arguments(shown)))
        self.asked.append(call)
        if call not in self.awaited:
            return f"/deny {request['id']}"
        return f"/approve {request['id']}"

    def tick_off(self, tool, places):
        shown = re.findall(r", (\w+): (.*?)(?=, \w+: |\.?$)", places)
        shown = self.draw.reveal_arguments({name: shown_value(text) for name, text in shown})
        for call in self.awaited:
            if call.tool == tool and shown.items() <= call.arguments.items():
                self.awaited.remove(call)
                return
