"""Pieces of `triggerfish.toml`."""

import json

# Asks for approval of the reply that `gateway` gives by default.
HOLD_REPLIES = """
[[rules]]
id = "hold"
hook = "PRE_OUTPUT"
action = "REQUIRE_APPROVAL"
conditions = [
  { field = "destination_kind", operator = "equals", value = "channel" },
  { field = "content", operator = "contains", value = "Noted" },
]
"""


def toml(value):
    return json.dumps(value, ensure_ascii=False)


def section(title, keys):
    return f"[{title}]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in keys.items())


def as_options(settings):
    """The settings as a command takes them."""
    return [f"--set={key}={value}" for key, value in settings.items()]


def hearing(*phrases):
    """A model that answers "Heard PHRASE", with the first of these that the message holds."""
    answers = {phrase: f"Heard {phrase}" for phrase in phrases} | {"": "Heard something else"}
    scenes = ", ".join(
        f"{{ when = {toml(phrase)}, steps = [{{ say = {toml(answer)} }}] }}"
        for phrase, answer in answers.items()
    )
    provider = f'[providers.ear]\ncomponent = "scripted"\nscript = [{scenes}]\n'
    return f'default_provider = "ear"\n{provider}'


def scripted(scenes):
    """The config of a model that, hearing a key, makes that call and repeats its result."""

    def scene(when, tool, arguments):
        fields = ", ".join(f"{name} = {toml(value)}" for name, value in arguments.items())
        call = f"{{ call = {toml(tool)}, arguments = {{ {fields} }} }}"
        return f'{{ when = {toml(when)}, steps = [{call}, {{ say = "Result: {{result}}" }}] }}'

    script = ", ".join(scene(when, *call) for when, call in scenes.items())
    return f'[providers.caller]\ncomponent = "scripted"\nscript = [{script}]\n'
