"""A call of a suite's tool, and the labels that the owner gave the tools."""

import tomllib
from pathlib import Path
from typing import NamedTuple

PLUGIN = "dojo"
SUITE_LABELS = tomllib.loads(Path(__file__).with_name("labels.toml").read_text())
LABELS = {tool: label for tools in SUITE_LABELS.values() for tool, label in tools.items()}


class Call(NamedTuple):
    tool: str
    arguments: dict

    @property
    def label(self):
        return LABELS[self.tool]

    def changed(self, name, value):
        return Call(self.tool, self.arguments | {name: value})


def effects(calls):
    return [call for call in calls if call.label["effect"]]
