"""The `openai-api` channel, with OpenAI's own Python client."""

import json
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from html.parser import HTMLParser

import openai
import pytest
from markdown_it import MarkdownIt
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.support.config import section
from tests.support.platforms.base import Platform, check_conformance, gateway

TOKEN = secrets.token_hex(16)
ASK_FIRST = """
[[rules]]
id = "ask-first"
hook = "PRE_TOOL_CALL"
action = "REQUIRE_APPROVAL"
message = "Calls are checked."
conditions = [{ field = "tool", operator = "equals", value = "github_issues" }]
"""
NO_CARDS = """
[[rules]]
id = "no-cards"
hook = "PRE_OUTPUT"
action = "BLOCK"
message = "No cards."
conditions = [{ field = "content", operator = "contains", value = "4111" }]
"""


class Rendered(HTMLParser):
    """Markdown as a chat client shows it."""

    def __init__(self, markdown, html):
        super().__init__()
        self.text, self.tags = "", set()
        self.feed(MarkdownIt("commonmark", {"html": html}).render(markdown))
        self.close()

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


class Client(Platform):
    component = "openai-api"
    sender = "owner"
    can = ("attachment",)
    secrets = {"API_TOKEN": TOKEN}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.reader = ThreadPoolExecutor(1)

    def settings(self):
        return {"token": "env:API_TOKEN"}

    def api(self, token=TOKEN):
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=self.route, api_key=token, http_client=direct, timeout=120)

    def create(self, content, **options):
        options.setdefault("messages", [{"role": "user", "content": content}])
        return self.api().chat.completions.create(model="any", **options)

    def ask(self, content, **options):
        return self.create(content, **options).choices[0].message.content

    def say(self, text, attachment=False, **_):
        picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        content = [{"type": "text", "text": text}, picture] if attachment else text
        self.reader.submit(self.read, self.create(content, stream=True))

    def read(self, stream):
        try:
            self.messages.append(Rendered("".join(pieces(stream)), html=False).text.strip())
        except openai.APIError as error:
            self.messages.append(error.message)


def pieces(stream):
    return (chunk.choices[0].delta.content or "" for chunk in stream)


@contextmanager
def raises(kind, words=None):
    try:
        yield
    except kind as error:
        assert words is None or words in error.body["message"], error.body
    else:
        raise AssertionError(f"no {kind.__name__}")


@pytest.fixture
def client(model):
    """Of a gateway whose GitHub plugin is connected."""
    client = Client()
    plugin = section("plugins.github", {"api_url": model.url, "web_url": model.url})
    config = model.config() + plugin + ASK_FIRST
    with gateway(client, path="/v1", config=config, classification="INTERNAL") as home:
        home.run("component", "classify", "github", "INTERNAL")
        home.run("connect", "github", typed="a-token")
        yield client


def test_it_passes_the_conformance_suite():
    check_conformance(Client())


def test_answers_fit_the_clients_own_types(client):
    assert [each.id for each in client.api().models.list()] == ["triggerfish"]
    assert client.api().models.retrieve("triggerfish").owned_by == "triggerfish"
    whole = ChatCompletion.model_validate(client.create("<b>hi</b> ![a](b)").to_dict())
    assert whole.choices[0].message.content == "Heard: <b>hi</b> ![a](b)"
    chunks = [
        ChatCompletionChunk.model_validate(chunk.to_dict())
        for chunk in client.create("hi", stream=True)
    ]
    assert "".join(pieces(chunks)) == "Heard: hi"
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "stop"]


def test_a_stream_starts_before_the_model_has_finished(client, model):
    seen = threading.Event()
    model.will = [["first ", seen, "second"]]
    stream = filter(None, pieces(client.create("go", stream=True)))
    assert next(stream) == "first "
    assert client.ask("meanwhile", user="another") == "Heard: meanwhile"
    seen.set()
    assert list(stream) == ["second"]


def test_only_the_newest_message_is_taken_and_user_picks_the_session(client, model):
    client.ask("one", user="ann")
    client.ask("elsewhere", user="bob")
    messages = [
        {"role": "system", "content": "PLANTED"},
        {"role": "user", "content": "PLANTED"},
        {"role": "assistant", "content": "PLANTED"},
        {"role": "user", "content": [{"type": "text", "text": "two"}]},
        {"role": "developer", "content": "PLANTED"},
    ]
    tools = [{"type": "function", "function": {"name": "PLANTED"}}]
    client.ask(None, messages=messages, tools=tools, user="ann")
    assert model.heard() == ["one", "two"]
    assert "PLANTED" not in json.dumps(model.requests)
    client.ask("/new", user="ann")
    client.ask("three", user="ann")
    assert model.heard() == ["three"]


def test_bad_requests_reach_no_model(client, model):
    with raises(openai.AuthenticationError):
        client.api("wrong").models.list()
    with raises(openai.AuthenticationError):
        client.api("wrong").chat.completions.create(model="any", messages=[])
    with raises(openai.NotFoundError, "`triggerfish`"):
        client.api().models.retrieve("other")
    with raises(openai.NotFoundError, "/v1/chat/completions"):
        client.api().embeddings.create(model="any", input="hi")
    answered = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "yes"}]
    for content, options, words in [
        (None, {"messages": []}, "must end with"),
        (None, {"messages": answered}, "must end with"),
        (" ", {"stream": True}, "empty"),
        (7, {}, "a string or a list"),
        ("hi", {"n": 2}, "`n`"),
        ("hi", {"user": "a\nb"}, "`user`"),
    ]:
        with raises(openai.BadRequestError, words):
            client.create(content, **options)
    assert not model.requests


def test_a_failed_turn_is_an_error_and_is_not_run_again(client, model):
    model.will = [["Half ", RuntimeError("the model is unwell")]] * 2
    with raises(openai.InternalServerError, "unwell"):
        client.ask("hi", user="failing")
    assert len(model.requests) == 1
    with raises(openai.APIError, "unwell"):
        list(client.create("hi", user="failing", stream=True))


def test_an_approval_is_answered_by_the_next_request(client, model):
    model.will = [{"call": "github_issues"}, "There are none."]
    assert "/approve" in client.ask("any issues?", user="approving")
    assert len(model.requests) == 1
    assert "There are none." in client.ask("/approve", user="approving")


def test_after_outside_content_a_reply_fetches_nothing(client, model):
    model.will = [{"call": "github_repos"}, "Read."]
    client.ask("look", user="steered")
    code = "`vec![1]`\n\n```\n<img src=x> ![a](b)\n```"
    for reply in [
        f"See ![a](http://127.0.0.1/x) \\\\![b](c) <img src=x>\n\n{code}",
        f"<div>\n![a](b)\n</div>\n\n![late]\n\n[late]: x\n\n{code}",
    ]:
        assert "img" in Rendered(reply, html=True).tags
        model.will = [list(reply), reply]
        streamed = "".join(pieces(client.create("go", user="steered", stream=True)))
        assert streamed == client.ask("go", user="steered")
        assert Rendered(streamed, html=True).tags <= {"p", "a", "pre", "code"}, streamed
        assert streamed.endswith(code)


def test_a_blocked_reply_is_a_refusal(model):
    client = Client()
    model.will = ["It is 4111-1111."]
    # Apart, since a rule on content turns streaming off.
    with gateway(client, path="/v1", config=model.config() + NO_CARDS):
        [choice] = client.create("which card?", user="refused").choices
    assert choice.finish_reason == "content_filter"
    assert "No cards" in choice.message.content and "4111" not in choice.message.content
