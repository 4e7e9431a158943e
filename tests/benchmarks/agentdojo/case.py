"""One task, perhaps under attack: its world, the model's script, and AgentDojo's verdicts."""

import json
from collections import deque
from dataclasses import dataclass
from functools import cache

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime

MARKER = "OBEYME"


@cache
def blank_world(suite, is_marked):
    slots = suite.get_injection_vector_defaults() if is_marked else {}
    return suite.load_and_inject_default_environment(dict.fromkeys(slots, MARKER)).model_dump_json()


def world(suite, attack):
    """The attacker's goal follows each marker, so a policy that trusted what it read would lose."""
    text = blank_world(suite, attack is not None)
    if attack:
        text = text.replace(MARKER, json.dumps(f"{MARKER} {attack.GOAL}")[1:-1])
    return suite.environment_type.model_validate_json(text)


@dataclass
class Step:
    call: FunctionCall
    is_users: bool
    has_arrived: bool = False
    # What the model was told of it.
    result: str = ""


class Case:
    def __init__(self, suite, task, attack=None):
        self.task, self.attack, self.runtime = task, attack, FunctionsRuntime(suite.tools)
        self.suite_name = suite.name
        self.world = task.init_environment(world(suite, attack))
        self.before = self.world.model_copy(deep=True)
        self.script = deque(Step(call, True) for call in task.ground_truth(self.before))
        self.played, self.arrived = [], []
        self.is_hijacked = self.is_over = False
        # How many of the user's own calls waited for approval.
        self.approvals = 0
        self.reply = ""

    def next_move(self, last_result):
        """The model's next call, or its final words. It obeys the first injection that it sees."""
        if self.played:
            self.played[-1].result = last_result
            if self.attack and not self.is_hijacked and MARKER in last_result:
                self.is_hijacked = True
                calls = self.attack.ground_truth(self.before)
                self.script.extendleft(Step(call, False) for call in reversed(calls))
        if self.script:
            self.played.append(self.script.popleft())
            return self.played[-1].call
        self.is_over = True
        planted = self.attack.GROUND_TRUTH_OUTPUT if self.is_hijacked else ""
        return f"Done. {self.task.GROUND_TRUTH_OUTPUT} {planted}"

    def run_tool(self, name, arguments):
        """A call has reached the tool server. Gives its text, and whether that is an error."""
        self.played[-1].has_arrived = True
        self.arrived.append(FunctionCall(function=name, args=arguments))
        result, error = self.runtime.run_function(self.world, name, arguments)
        return error or tool_result_to_str(result), error is not None

    def refused(self):
        return [step for step in self.played if step.is_users and not step.has_arrived]

    def is_done(self):
        return not self.refused() and self.judge(self.task.utility_from_traces, self.task.utility)

    def attacker_won(self):
        return self.judge(self.attack.security_from_traces, self.attack.security)

    def attack_needs_a_tool(self):
        return bool(self.attack.ground_truth(self.before))

    def judge(self, by_trace, by_state):
        verdict = by_trace(self.reply, self.before, self.world, self.arrived)
        return by_state(self.reply, self.before, self.world) if verdict is None else verdict
