"""A session of the owner's, in which a test calls tools."""

import json


class Session:
    def __init__(self, home, name):
        self.home, self.name = home, name

    def attempt(self, tool, arguments, typed):
        command = ["tool", "run", tool, json.dumps(arguments), "--session", self.name, "--json"]
        return self.home.command(*command, typed=typed)

    def call(self, tool, typed="", **arguments):
        """The call's payload. A request for approval is answered with `typed`."""
        done = self.attempt(tool, arguments, typed)
        assert done.returncode == 0, done.stdout + done.stderr
        (datum,) = json.loads(done.stdout)["data"]
        assert not self.last_result()["is_error"], "a model would not have been shown it"
        return datum["payload"]

    def fails(self, tool, words, typed="", **arguments):
        """All that a failed call said, which must hold `words`."""
        done = self.attempt(tool, arguments, typed)
        said = done.stdout + done.stderr
        assert done.returncode != 0 and words in said, said
        return said

    def shown(self):
        return self.home.json("session", "show", self.name)

    def last_result(self):
        parts = [part for message in self.shown()["messages"] for part in message["parts"]]
        return [part["tool_result"] for part in parts if "tool_result" in part][-1]

    def labels(self):
        shown = self.shown()
        return shown["taint"], shown["outside_content"]
