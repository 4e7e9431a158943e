#!/usr/bin/env python3
"""Tests what an operator relies on in `serve`: shutdown, /healthz, /metrics and JSON logs. Every
server is started here, on loopback. It needs prometheus_client, and the guests that `cargo test`
builds.
"""

import json
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.openmetrics.parser import text_string_to_metric_families

sys.path.insert(0, str(Path(__file__).parent / "platforms"))

from harness import ROOT, Handler, eventually, serving, toml
from recording_model import Completions, Model
from scenes import HOLD_REPLIES
from served import channel_config, served_home
from telegram import Fake, Refusal
from tool_home import run_checks

REMOTE_STORE = ROOT / "target/guests/wasm32-wasip2/guest/remote_store.wasm"
SECRETS = Fake.secrets | {
    "API_TOKEN": "made-up-token-for-the-API",
    "METRICS_TOKEN": "made-up-token-for-the-metrics",
    "MODEL_KEY": "made-up-key-for-the-model",
    "TRIGGERFISH_KEY": "5eed" * 16,
}
API = '[channels.api]\ncomponent = "openai-api"\ntoken = "env:API_TOKEN"\n'
TOKENS = {"prompt_tokens": 101, "completion_tokens": 7}
BLOCK_MESSAGES = """
[[rules]]
id = "forbidden"
hook = "PRE_CONTEXT_INJECTION"
action = "BLOCK"
conditions = [{ field = "content", operator = "contains", value = "forbidden" }]
"""


class CountedCompletions(Completions):
    def delta(self, delta, finish_reason=None):
        super().delta(delta, finish_reason)
        if finish_reason:
            self.event({"choices": [], "usage": TOKENS})


class QuotingTelegram(Fake):
    """It quotes the token in its errors: for a message with "undeliverable" in it, and for the
    poll after `fault("quote")`.
    """

    def get_updates(self, **parameters):
        if "quote" in self.faults:
            self.faults.remove("quote")
            raise Refusal(400, f"Bad Request: canary-update for {SECRETS['BOT_TOKEN']}")
        return super().get_updates(**parameters)

    def send_message(self, message):
        if "undeliverable" in message["text"]:
            raise Refusal(400, f"Bad Request: {message['text']} for {SECRETS['BOT_TOKEN']}")
        return super().send_message(message)


@contextmanager
def running(config="", **environment):
    """A gateway with a model, Telegram as `chat`, and `api`."""
    model = Model()
    with (
        serving(CountedCompletions, model) as model.url,
        QuotingTelegram() as telegram,
        served_home(SECRETS) as home,
    ):
        provider = model.config() + 'api_key = "env:MODEL_KEY"\n'
        home.configure(f"{config}\n{provider}{channel_config(telegram)}{API}")
        home.env |= environment
        home.start()
        yield home, model, telegram


def bearer(name):
    return {"Authorization": f"Bearer {SECRETS[name]}"}


def ask(home, text):
    body = json.dumps({"model": "any", "messages": [{"role": "user", "content": text}]})
    headers = bearer("API_TOKEN") | {"Content-Type": "application/json"}
    return home.request("/v1/chat/completions", headers, body)


def health(home):
    status, text = home.request("/healthz")
    return status, json.loads(text)["status"]


def wait_for_health(home, *expected):
    eventually(lambda: health(home) == expected, lambda: health(home))


def begin_slow_turn(model, say):
    """Returns once the model has the request. It answers when the event is set."""
    release, asked = threading.Event(), len(model.requests)
    model.will.append([release, "At last."])
    say("Take your time")
    eventually(lambda: len(model.requests) > asked)
    return release


def check_turns_end_before_the_exit():
    with running("shutdown_seconds = 600") as (home, model, telegram), ThreadPoolExecutor() as pool:
        assert health(home) == (200, "ok")
        calls = []
        in_chat = begin_slow_turn(model, telegram.say)
        in_api = begin_slow_turn(model, lambda text: calls.append(pool.submit(ask, home, text)))
        home.process.terminate()
        wait_for_health(home, 503, "stopping")
        assert ask(home, "Too late")[0] == 503

        in_chat.set()
        assert telegram.wait_for(1) == ["At last."]
        in_api.set()
        status, text = calls[0].result()
        assert status == 200 and "At last." in text, text
        home.exited()

        telegram.say("Sent meanwhile")
        home.start()
        assert telegram.wait_for(2) == ["At last.", "Heard: Sent meanwhile"]
        assert len(model.requests) == 3, model.requests


def check_a_queued_message_waits_for_the_next_start():
    with running("shutdown_seconds = 600") as (home, model, telegram):
        release = begin_slow_turn(model, telegram.say)
        telegram.say("And then")
        eventually(lambda: not telegram.updates, lambda: telegram.updates)
        home.process.terminate()
        wait_for_health(home, 503, "stopping")
        release.set()
        home.exited()
        assert telegram.seen() == ["At last."] and len(model.requests) == 1, model.requests
        home.start()
        assert telegram.wait_for(2) == ["At last.", "Heard: And then"], telegram.seen()


def assert_resumed(home, model, telegram):
    home.exited()
    assert not telegram.seen(), telegram.seen()
    home.start()
    telegram.say("And then")
    assert telegram.wait_for(2) == ["Heard: Take your time", "Heard: And then"], telegram.seen()
    assert model.heard() == ["Take your time", "And then"], model.heard()


def check_a_turn_past_the_limit_is_resumed():
    with running("shutdown_seconds = 1") as (home, model, telegram):
        begin_slow_turn(model, telegram.say)
        home.process.terminate()
        assert_resumed(home, model, telegram)


def check_a_second_signal_stops_at_once():
    with running("shutdown_seconds = 600") as (home, model, telegram):
        begin_slow_turn(model, telegram.say)
        home.process.send_signal(signal.SIGINT)
        wait_for_health(home, 503, "stopping")
        home.process.terminate()
        assert_resumed(home, model, telegram)


def check_an_approval_is_not_waited_for():
    with running("shutdown_seconds = 600" + HOLD_REPLIES) as (home, model, telegram):
        model.will += ["Noted.", "Noted."]
        telegram.say("Hello")
        assert "/approve" in telegram.wait_for(1)[0]
        home.stop()
        assert "Noted." not in telegram.seen()


class Store(Handler):
    """The server behind `tests/guests/remote-store`."""

    def do_POST(self):
        state, arguments = self.server.platform, json.loads(self.body())
        records, key = state["records"], arguments["key"]
        if state["is_down"]:
            return self.answer(None, 503)
        if self.path == "/list":
            return self.answer([found for found in list(records) if found.startswith(key)])
        if self.path == "/set":
            records[key] = arguments["value"]
        elif self.path == "/delete":
            records.pop(key, None)
        self.answer(records.get(key) if self.path == "/get" else None)


def check_health_follows_storage():
    state = {"records": {}, "is_down": False}
    with serving(Store, state) as url, served_home() as home:
        folder = home.path / "remote"
        folder.mkdir()
        shutil.copy(REMOTE_STORE, folder / "code.wasm")
        (folder / "component.toml").write_text(
            'name = "remote"\nversion = "0.1.0"\ndescription = "For a test"\nkind = "storage"\n'
            f'entry = "code.wasm"\nservices.server = {{ url = {toml(url)}, methods = ["POST"] }}\n'
        )
        home.configure('[storage]\ncomponent = "remote"\n')
        home.run("component", "add", folder)
        home.run("component", "classify", "remote", "PUBLIC")
        home.start()
        assert health(home) == (200, "ok")
        state["is_down"] = True
        wait_for_health(home, 503, "storage")
        state["is_down"] = False
        wait_for_health(home, 200, "ok")


def metric(home, name, **labels):
    """The sum of the samples that have these labels."""
    status, text = home.request("/metrics")
    assert status == 200, text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    named = [each for each in samples if each.name == f"triggerfish_{name}"]
    return sum(each.value for each in named if labels.items() <= each.labels.items())


def wait_for_metric(home, value, name, **labels):
    eventually(
        lambda: metric(home, name, **labels) == value,
        lambda: f"{name} {labels} to be {value} in {home.request('/metrics')[1]}",
    )


def check_metrics():
    with running(BLOCK_MESSAGES) as (home, model, telegram):
        wait_for_metric(home, 1, "channel_connected", channel="chat")
        commits = metric(home, "commits_total", outcome="durable")
        for text in ["One", "Two"]:
            assert ask(home, text)[0] == 200
        wait_for_metric(home, 2, "turns_total", channel="api", outcome="answered")
        for direction, count in zip(["input", "output"], TOKENS.values(), strict=True):
            labels = {"provider": "recording", "direction": direction}
            wait_for_metric(home, 2 * count, "tokens_total", **labels)
        assert metric(home, "commits_total", outcome="durable") >= commits + 2

        telegram.say("Something forbidden")
        wait_for_metric(home, 1, "turns_total", channel="chat", outcome="refused")
        assert metric(home, "verdicts_total", hook="PRE_CONTEXT_INJECTION", action="BLOCK") == 1
        assert metric(home, "verdicts_total", hook="PRE_CONTEXT_INJECTION", action="ALLOW") == 2

        model.will.append(["Well,", Exception("it broke")])
        assert ask(home, "Three")[0] == 500
        wait_for_metric(home, 1, "turns_total", channel="api", outcome="failed")

        begin_slow_turn(model, telegram.say)
        wait_for_metric(home, 1, "turns_in_flight")
        telegram.say("/stop")
        wait_for_metric(home, 1, "turns_total", channel="chat", outcome="stopped")
        wait_for_metric(home, 0, "turns_in_flight")
        assert metric(home, "turns_total") == metric(home, "turn_seconds_count") == 5
        assert metric(home, "turn_seconds_sum") > 0

        telegram.conflict = "terminated by other getUpdates request"
        wait_for_metric(home, 0, "channel_connected", channel="chat")
        assert metric(home, "channel_connected", channel="api") == 1


def check_who_may_read_metrics():
    proxied = [{"Forwarded": "for=192.0.2.1"}, {"X-Forwarded-For": "192.0.2.1"}]
    with served_home(SECRETS) as home:
        home.configure("")
        home.start()
        assert [home.request("/metrics", each)[0] for each in [{}, *proxied]] == [200, 403, 403]

        home.configure('metrics_token = "env:METRICS_TOKEN"')
        home.run("reload")
        for headers in [{}, bearer("API_TOKEN"), {"Authorization": "Bearer "}]:
            status, text = home.request("/metrics", headers)
            assert status in (401, 403) and "triggerfish_" not in text, (status, text)
        assert home.request("/metrics", bearer("METRICS_TOKEN") | proxied[0])[0] == 200
        assert health(home) == (200, "ok")


def check_logs_hold_no_content():
    logging = {"TRIGGERFISH_LOG": "trace", "TRIGGERFISH_LOG_FORMAT": "json"}
    with running(BLOCK_MESSAGES, **logging) as (home, model, telegram):
        home.run("component", "classify", "memories", "PUBLIC")
        turns = [
            ["canary-reply"],
            [
                {"call": "save_memory", "with": {"key": "canary-key", "text": "canary-text"}},
                "Saved.",
            ],
            [{"call": "save_memory", "with": {"canary-field": 1}}, "Not saved."],
            [{"call": "canary-tool"}, "Not called."],
            [["canary-piece", Exception(f"canary-model-error with {SECRETS['MODEL_KEY']}")]],
            ["An undeliverable canary-channel-error"],
        ]
        for count, steps in enumerate(turns, start=1):
            model.will += steps
            telegram.say(f"canary-message {count}")
            wait_for_metric(home, count, "turns_total")
        assert not model.will, model.will
        telegram.fault("quote")
        eventually(lambda: "restarts in" in home.log(), home.log)
        ask(home, "A forbidden canary-refused")
        assert home.request("/v1/chat/completions", bearer("API_TOKEN"), "{canary-body")[0] == 400
        assert home.request("/canary-path?canary-query", bearer("MODEL_KEY"))[0] == 404
        sessions = [each["id"] for each in json.loads(home.run("session", "list", "--json"))]
        home.stop()

        # Reading it checks for the secrets.
        log = home.log()
        leaks = [line for line in log.splitlines() if "canary" in line]
        assert not leaks, leaks
        records = [json.loads(line) for line in log.splitlines()]
        assert all({"timestamp", "level", "message"} <= each.keys() for each in records), log
        assert "could not send" in log, log
        ended = [each for each in records if "outcome" in each]
        assert [each["channel"] for each in ended] == ["chat"] * len(turns) + ["api"], log
        assert {each["session"] for each in ended} == set(sessions), log
        assert {each["outcome"] for each in ended} == {"answered", "failed", "refused"}, log


if __name__ == "__main__":
    checks = [check for name, check in list(globals().items()) if name.startswith("check_")]
    run_checks(check for check in checks if not sys.argv[1:] or check.__name__ in sys.argv[1:])
