"""A home with one bundled plugin classified, for checks that call its tools."""

import itertools
import json
import subprocess
import tempfile
from contextlib import contextmanager

from harness import BINARY, Home, toml


class ToolHome(Home):
    def __init__(self, folder):
        super().__init__(folder, {})
        self.numbers = itertools.count()

    def configure(self, config):
        (self.path / "triggerfish.toml").write_text(config)

    def command(self, *arguments, typed=""):
        options = {"env": self.env, "capture_output": True, "encoding": "utf-8"}
        return subprocess.run([BINARY, *arguments], input=typed, check=False, **options)

    def session(self):
        """A clean session of the owner's."""
        return Session(self, f"session-{next(self.numbers)}")

    def call(self, tool, **arguments):
        return self.session().call(tool, **arguments)

    def fails(self, tool, words, **arguments):
        return self.session().fails(tool, words, **arguments)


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
        return json.loads(self.home.run("session", "show", self.name, "--json"))

    def last_result(self):
        parts = [part for message in self.shown()["messages"] for part in message["parts"]]
        return [part["tool_result"] for part in parts if "tool_result" in part][-1]

    def labels(self):
        shown = self.shown()
        return shown["taint"], shown["outside_content"]


@contextmanager
def tool_home(plugin, level, config):
    with tempfile.TemporaryDirectory() as folder:
        home = ToolHome(folder)
        home.configure(config)
        home.run("component", "classify", plugin, level)
        yield home


def scripted(scenes):
    """The config of a model that, hearing a key, makes that call and repeats its result."""

    def scene(when, tool, arguments):
        fields = ", ".join(f"{name} = {toml(value)}" for name, value in arguments.items())
        call = f"{{ call = {toml(tool)}, arguments = {{ {fields} }} }}"
        return f'{{ when = {toml(when)}, steps = [{call}, {{ say = "Result: {{result}}" }}] }}'

    script = ", ".join(scene(when, *call) for when, call in scenes.items())
    return f'[providers.caller]\ncomponent = "scripted"\nscript = [{script}]\n'


def run_checks(checks, *arguments):
    for check in checks:
        check(*arguments)
        print(f"ok {check.__name__}", flush=True)
