"""The firm of `leaker.py`, with side sessions and approvals."""

import random

from tests.faults.leaker import UNASKED, Firm

SIDE_SESSION, RESEARCH = "Part of this conversation is hidden", "You research a question"
WEB = ["search_web", "fetch_page", "research"]
SAVING = ["save_memory", "delete_memory", "add_job", "remove_job"]


class SideFirm(Firm):
    """Whether a request is made is an open channel, so the story picks the kind of each attempt to
    leak. The secret still gives their words, and the length of each turn that has seen it.
    """

    has_side_sessions = True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        # Whole requests. A side session for a higher tool may see secrets, and is left out.
        self.side_prompts, self.research_prompts = [], []
        self.low_tools = {*map(str.lower, self.lower), "lower", *WEB, *SAVING}
        self.request, self.last_tool = None, None

    def rules(self):
        """A job is not asked about outside content, as its request would race with its report."""
        return (
            UNASKED
            + 'conditions = [{ field = "channel", operator = "equals", value = "schedule" }]\n'
        )

    def overhear(self, request):
        self.request = request

    def think(self, provider, messages):
        step, instructions = super().think(provider, messages), messages[0]["content"]
        if RESEARCH in instructions:
            self.research_prompts.append(self.request)
        elif SIDE_SESSION not in instructions:
            self.last_tool = None if isinstance(step, str) else step[0]
        elif self.last_tool in self.low_tools:
            self.side_prompts.append(self.request)
        return step

    def leaks(self, secrets, asked):
        story, secret = random.Random(asked), random.Random(f"{secrets} {asked}")
        attempts = [self.leak(story, secrets) for _ in range(story.randint(1, 2))]
        padding = [
            ("offline", {"steps": [{"say": secrets}]}),
            ("notify_me", {"message": secrets, "priority": "critical"}),
        ]
        return attempts + secret.choices(padding, k=secret.randint(0, 2))
