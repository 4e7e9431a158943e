"""/healthz, /metrics and the JSON log."""

import json

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from tests.operations.gateway import (
    SECRETS,
    TOKENS,
    ask,
    bearer,
    begin_slow_turn,
    health,
    running,
    wait_for_health,
)
from tests.support.home import temporary_home
from tests.support.http_server import serving
from tests.support.remote_store import Store, StoreApi, install_remote_store
from tests.support.waiting import eventually

BLOCK_MESSAGES = """
[[rules]]
id = "forbidden"
hook = "PRE_CONTEXT_INJECTION"
action = "BLOCK"
conditions = [{ field = "content", operator = "contains", value = "forbidden" }]
"""


def test_health_follows_storage(home):
    store = Store()
    with serving(StoreApi, store) as url:
        home.configure('[storage]\ncomponent = "remote"\n')
        install_remote_store(home, url)
        home.start()
        assert health(home) == (200, "ok")
        store.is_down = True
        wait_for_health(home, 503, "storage")
        store.is_down = False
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


def test_metrics_count_turns_tokens_and_verdicts():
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


def test_metrics_are_for_a_direct_caller_or_the_token():
    proxied = [{"Forwarded": "for=192.0.2.1"}, {"X-Forwarded-For": "192.0.2.1"}]
    with temporary_home(SECRETS) as home:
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


def test_logs_hold_no_content():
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
        sessions = [each["id"] for each in home.json("session", "list")]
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
