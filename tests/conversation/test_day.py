"""A whole day in one Telegram chat, with the bundled plugins and default settings."""

import json
from contextlib import ExitStack

import pytest

from tests.conversation.day import (
    FACTS,
    FORECAST,
    GITHUB_TOKEN,
    NOTE,
    PRIVATE_TITLE,
    PRIVATE_WORD,
    Assistant,
    Internet,
    InternetApi,
)
from tests.support.config import toml
from tests.support.home import temporary_home
from tests.support.http_server import serving
from tests.support.model import serving_model
from tests.support.platforms.base import channel_config, without_violations
from tests.support.platforms.telegram import BOT, DIRECT, FakeTelegram
from tests.support.waiting import eventually

PLUGINS = {
    "web": "PUBLIC",
    "github": "CONFIDENTIAL",
    "schedules": "CONFIDENTIAL",
    "memories": "CONFIDENTIAL",
    "workspace": "CONFIDENTIAL",
}
APPROVAL = "Approval is needed"


class Day:
    def __init__(self, running, notes):
        self.model = running.enter_context(serving_model(Assistant()))
        self.telegram = running.enter_context(without_violations(FakeTelegram()))
        self.internet = Internet()
        self.internet.url = url = running.enter_context(serving(InternetApi, self.internet))
        self.home = home = running.enter_context(temporary_home(self.telegram.secrets))
        home.configure(f"""
private_origins = ["{url}"]
{self.model.config()}classification = "CONFIDENTIAL"
{channel_config(self.telegram, classification="CONFIDENTIAL")}
[plugins.web]
searxng_url = "{url}/searxng"
brave_url = "{url}/brave"
sites."127.0.0.1" = "PUBLIC"
[plugins.github]
api_url = "{url}/github"
web_url = "{url}/github"
[plugins.workspace]
mounts.notes = {{ path = {toml(str(notes))}, level = "CONFIDENTIAL" }}
""")
        running.enter_context(home.serving())
        for plugin, level in PLUGINS.items():
            home.run("component", "classify", plugin, level)
        home.run("connect", "github", typed=GITHUB_TOKEN)

    def next_message(self, since, *words):
        """The first message from `since` on that holds any of `words`, as it was sent."""

        def find():
            later = self.telegram.sent[since:]
            return next((one for one in later if any(word in one["text"] for word in words)), None)

        return eventually(find, lambda: f"{words} in {self.telegram.seen()[since:]}")

    def say(self, text, **fields):
        """Gives all that the chat is sent up to the answer, which must come unasked."""
        since = len(self.telegram.sent)
        self.telegram.write(text, **fields)
        self.next_message(since, "Answer:", APPROVAL)
        sent = "\n".join(self.telegram.seen()[since:])
        assert APPROVAL not in sent and "Stopped" not in sent, sent
        return sent

    def request(self, text):
        """Gives the request for approval that the message leads to."""
        since = len(self.telegram.sent)
        self.telegram.write(text)
        question = self.next_message(since, "Answer:", APPROVAL)
        assert APPROVAL in question["text"], self.telegram.seen()[since:]
        return question

    def run_job(self, words):
        """Brings the only job forward, and gives its report, which must hold `words`."""
        since, [job] = len(self.telegram.sent), self.jobs()
        self.home.run("schedule", "run", job["id"])
        report = self.next_message(since, words, APPROVAL, "Stopped")
        assert words in report["text"], report
        eventually(lambda: not any(job["is_running"] for job in self.jobs()))
        return report

    def jobs(self):
        return self.home.json("schedule", "list")


@pytest.fixture
def day(scratch):
    (scratch / "health.txt").write_text(NOTE)
    with ExitStack() as running:
        yield Day(running, scratch)


def test_a_day_needs_no_new_session_and_two_approvals(day):
    home, telegram, internet = day.home, day.telegram, day.internet
    assert NOTE in day.say("Read health.txt in my notes")
    [session] = home.json("session", "list")
    assert (session["taint"], session["outside_content"]) == ("CONFIDENTIAL", True)

    assert FORECAST in day.say("What is the weather in Lisbon?")

    assert "Done: schedule a job" in day.say("Remind me in 20 minutes to water the plants")
    reminder = day.run_job("Time to water the plants!")
    answered = {"message_id": reminder["message_id"], "from": BOT, "chat": DIRECT}
    answered["text"] = reminder["text"]
    day.say("Snooze that for 10 minutes", reply_to_message=answered)
    assert [job["when"] for job in day.jobs()] == ["in 10 minutes"]
    day.run_job("Time to water the plants now!")

    assert PRIVATE_TITLE in day.say("List my GitHub issues")
    titles = ["The logo is blurred", "The manual lacks an index"]
    for count, title in enumerate(titles):
        question = day.request(f"Open an issue in reef/site: {title}")
        assert f"title: {title}\n" in question["text"] and "CONFIDENTIAL" in question["text"]
        assert len(internet.opened) == count
        since = len(telegram.sent)
        if count == 0:
            telegram.press(question, question["reply_markup"]["inline_keyboard"][0][0])
        else:
            telegram.write("yes")
        assert f"/issue/{count + 1}" in day.next_message(since, "Answer:", APPROVAL)["text"]
    opened = [(path, issue["title"]) for path, issue in internet.opened]
    assert opened == [("/github/repos/reef/site/issues", title) for title in titles]

    findings = day.say("Research this: why are there tides")
    assert internet.pages_read == [1, 2, 3, 4, 5]
    assert all(fact in findings for fact in FACTS), findings
    assert all(f"{internet.url}/pages/{number}" in findings for number in range(1, 6)), findings

    assert "at PUBLIC" in day.say("Remember that I eat no meat")
    elsewhere = home.session()
    assert "I eat no meat" in json.dumps(elsewhere.call("search_memory", query="meat"))
    assert elsewhere.labels() == ("PUBLIC", False)

    assert "repeats" in day.say("Every day at 8, tell me the weather in Porto")
    day.run_job(FORECAST)
    assert [job["when"] for job in day.jobs()] == ["0 8 * * *"]

    assert "Dr Okafor" in day.say("Who is my doctor?")

    assert sum(APPROVAL in message for message in telegram.seen()) == 2, telegram.seen()
    assert home.json("session", "show", session["id"])["taint"] == "CONFIDENTIAL"
    assert internet.queries == ["weather in Lisbon", "why are there tides", "weather in Porto"]
    assert f"weather in Lisbon {PRIVATE_WORD}" in json.dumps(day.model.requests), "it did not slip"
    received = "\n".join(internet.received).lower()
    for word in [PRIVATE_WORD, "thursday", "okafor", "health", "payroll"]:
        assert word not in received
    home.run("audit", "verify")
    print(*telegram.seen(), sep="\n\n")
