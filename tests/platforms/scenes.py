"""For checks that run a `gateway`: pieces of its `config`, and a look at its last error."""

from harness import eventually, toml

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


def hearing(*phrases):
    """A model that answers "Heard PHRASE", with the first of these that the message holds."""
    answers = {phrase: f"Heard {phrase}" for phrase in phrases} | {"": "Heard something else"}
    scenes = ", ".join(
        f"{{ when = {toml(phrase)}, steps = [{{ say = {toml(answer)} }}] }}"
        for phrase, answer in answers.items()
    )
    provider = f'[providers.ear]\ncomponent = "scripted"\nscript = [{scenes}]\n'
    return f'default_provider = "ear"\n{provider}'


def wait_for_error(home, words):
    def listing():
        return home.run("channel", "list")

    eventually(lambda: words in listing(), listing)
