"""A gateway with a model and two channels, as an operator would run it."""

import json
import threading
from contextlib import contextmanager

from tests.support.home import temporary_home
from tests.support.model import recording_model
from tests.support.platforms.base import channel_config
from tests.support.platforms.telegram import FakeTelegram, Refusal
from tests.support.waiting import eventually

SECRETS = FakeTelegram.secrets | {
    "API_TOKEN": "made-up-token-for-the-API",
    "METRICS_TOKEN": "made-up-token-for-the-metrics",
    "MODEL_KEY": "made-up-key-for-the-model",
    "TRIGGERFISH_KEY": "5eed" * 16,
}
API = '[channels.api]\ncomponent = "openai-api"\ntoken = "env:API_TOKEN"\n'
TOKENS = {"prompt_tokens": 101, "completion_tokens": 7}


class QuotingTelegram(FakeTelegram):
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
    with (
        recording_model(usage=TOKENS) as model,
        QuotingTelegram() as telegram,
        temporary_home(SECRETS) as home,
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
