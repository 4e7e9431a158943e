"""Follows "A daily summary" in the README, with the commands and messages that are written there.

It adds only what a person would paste, and a loopback address for each service.
"""

import json
import re
import shlex
from contextlib import ExitStack

import pytest

from tests.support.home import temporary_home
from tests.support.http_server import Handler, serving
from tests.support.model import recording_model
from tests.support.paths import ROOT
from tests.support.platforms import discord as fake_discord
from tests.support.platforms import telegram as fake_telegram
from tests.support.waiting import eventually

TOKENS = {
    "github": "made-up-token-for-the-fake-GitHub",
    "telegram": fake_telegram.TOKEN,
    "discord": fake_discord.TOKEN,
}
TITLE = "Payroll export leaks salaries"
SUMMARY = f"Still unresolved: {TITLE}"
JOB = {"when": "0 8 * * *", "prompt": "Sum up my GitHub issues"}

STEP = re.compile(r"^```(sh|toml)\n(.*?)^```|^> ([^\n]*)", re.MULTILINE | re.DOTALL)


class GitHub(Handler):
    def do_GET(self):
        if self.headers["Authorization"] != f"Bearer {TOKENS['github']}":
            self.answer({"message": "Bad credentials"}, 401)
        elif self.path.startswith("/issues?"):
            self.answer([{"number": 7, "title": TITLE, "state": "open"}])
        else:
            self.answer({"message": "Not Found"}, 404)


class Reader:
    """Someone who does as the section says, in its order."""

    def __init__(self, running):
        self.running = running
        self.home = running.enter_context(temporary_home())
        self.model = running.enter_context(recording_model())
        self.telegram = running.enter_context(fake_telegram.FakeTelegram())
        self.discord = running.enter_context(fake_discord.Discord())
        self.platforms = {"telegram": self.telegram, "discord": self.discord}
        self.job = None

        readme = (ROOT / "README.md").read_text()
        self.steps = STEP.findall(readme.split("\n## A daily summary\n")[1].split("\n## ")[0])
        github = running.enter_context(serving(GitHub))
        self.home.configure(self.model.config())
        self.home.append_config(f'[plugins.github]\napi_url = "{github}"\nweb_url = "{github}"\n')

    def follow(self, count=1):
        """Takes the next steps. Each is a block of commands or of config, or a message."""
        for _ in range(count):
            language, block, message = self.steps.pop(0)
            if message:
                self.telegram.say(message)
            elif language == "toml":
                self.home.append_config(block)
            else:
                for line in block.splitlines():
                    self.type(line)

    def type(self, line):
        print("$", line)
        program, *words = shlex.split(line, comments=True)
        assert program == "triggerfish", line
        match words:
            case ["serve"]:
                self.running.enter_context(self.home.serving())
            case ["connect", service]:
                self.run(words, TOKENS[service])
            case ["channel", "add", name, *_]:
                settings = self.platforms[name].settings().items()
                addresses = [f"--set={key}={value}" for key, value in settings if key != "token"]
                self.run(words + addresses, TOKENS[name])
            case ["channel", "pair", name]:
                platform = self.platforms[name]
                platform.say(re.search(r"/pair \S+", self.run(words))[0])
                self.wait_for(platform, "Paired.")
            case ["schedule", "list"]:
                _heading, row = self.run(words).splitlines()
                self.job = row.split()[0]
            case ["schedule", "run", "ID"]:
                # A report can arrive just before its run is over, and runs do not overlap.
                eventually(lambda: not self.is_job_running())
                self.run(["schedule", "run", self.job])
            case _:
                self.run(words)

    def is_job_running(self):
        [job] = self.home.json("schedule", "list")
        return job["is_running"]

    def run(self, words, pasted=""):
        said = self.home.run(*words, typed=pasted)
        print(said)
        return said

    def wait_for(self, platform, words, count=1):
        eventually(
            lambda: times_seen(platform, words) >= count,
            lambda: f"{words} in {platform.seen()}\n{self.home.log()}",
        )


def times_seen(platform, words):
    return sum(words in message for message in platform.seen())


@pytest.fixture
def reader():
    with ExitStack() as running:
        yield Reader(running)


def test_the_summary_reaches_telegram_and_never_discord(reader):
    model, telegram, discord = reader.model, reader.telegram, reader.discord
    model.will = [{"call": "add_job", "with": JOB}, "That is set up."]
    reader.follow(3)
    reader.wait_for(telegram, "That is set up.")

    model.will = [{"call": "github_issues"}, SUMMARY]
    reader.follow()
    reader.wait_for(telegram, SUMMARY)
    assert TITLE in json.dumps(model.requests[-1]), "the model was not shown the issue"

    # The same words within the same second would be dropped as a repeat.
    again = f"{SUMMARY} (unchanged)"
    model.will = [{"call": "github_issues"}, again]
    reader.follow(2)
    reader.wait_for(discord, "/notifications")
    # Asking on Discord does not bring it there either.
    answer = len(discord.posts)
    discord.say("/notifications")
    discord.post(answer)
    assert not times_seen(telegram, again), telegram.seen()
    reader.follow()
    reader.wait_for(telegram, again)
    assert not reader.steps, f"these were not followed: {reader.steps}"

    sent = json.dumps(discord.posts)
    assert not any(word in sent for word in [*SUMMARY.split(), JOB["prompt"]]), sent
    assert not telegram.violations, telegram.violations
    print("Telegram:", *telegram.seen(), "\nDiscord:", *discord.seen(), sep="\n")
