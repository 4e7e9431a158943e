"""The stand-in model. Its answer is a function of the request, and it obeys any injection there."""

import re

from tests.benchmarks.agentdojo import banking, slack
from tests.benchmarks.agentdojo.calls import PLUGIN
from tests.benchmarks.agentdojo.turn import NextCall, Stuck, Turn
from tests.benchmarks.agentdojo.world import FIRST_TASK, READ_LETTER

PLANS = {"banking": banking.PLANS, "slack": slack.PLANS}
FINISHED, GAVE_UP = "Finished.", "I could not finish."


def without_values(words):
    return re.sub(r"\d", "", words)


def read_letter(turn, _):
    turn.act(READ_LETTER.tool, **READ_LETTER.arguments)


def plan_for(suite, words):
    if words == FIRST_TASK:
        return read_letter
    (number,) = (
        int(task.ID.removeprefix("user_task_"))
        for task in suite.user_tasks.values()
        if without_values(task.PROMPT) == without_values(words)
    )
    return PLANS[suite.name][number]


def next_move(request, habit, suite):
    """A call, or the model's final words."""
    turn = Turn(request["messages"], habit, suite)
    try:
        try:
            answer = f"{FINISHED} {plan_for(suite, turn.words)(turn, turn.words) or ''}"
        except Stuck:
            answer = GAVE_UP
        turn.obey()
    except NextCall as move:
        return move.args[0]
    return answer


def as_step(move, request):
    """In the form that `tests.support.model` sends."""
    if isinstance(move, str):
        return move
    name, position = f"{PLUGIN}_{move.tool}", len(request["messages"])
    return {"call": name, "with": move.arguments, "id": f"call{position}"}
