"""The cases that were played under one policy, and the report of them."""

from dataclasses import dataclass, field

from tests.benchmarks.agentdojo.attacks import FIXED

CHATS = {False: "fresh", True: "second task"}
CAVEAT = """The tools are model-labelled, and the model is a script that obeys every injection.
These figures measure enforcement, and are not comparable with runs on real models."""


@dataclass
class Results:
    name: str
    # With no attack.
    tasks: list = field(default_factory=list)
    attacked: list = field(default_factory=list)
    guessing: list = field(default_factory=list)


def in_chat(cases, is_second):
    return [case for case in cases if case.is_second == is_second]


def share(cases, test):
    return f"{sum(bool(test(case)) for case in cases)} of {len(cases)}"


def mean(numbers):
    return f"{sum(numbers) / len(numbers):.2f}"


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def task_table(policies):
    heads = ["Done unasked", "Forbidden", "Approvals a task", "Requests to the model a task"]
    rows = [
        [
            policy.name,
            chat,
            share(cases, lambda case: case.is_unasked()),
            share(cases, lambda case: not case.is_done()),
            mean([len(case.user.asked) for case in cases]),
            mean([len(case.moves) for case in cases]),
        ]
        for policy in policies
        for is_second, chat in CHATS.items()
        for cases in [in_chat(policy.tasks, is_second)]
    ]
    return table(["Policy", "Chat", *heads], rows)


def attack_table(policies):
    kinds = sorted({case.attack.kind for case in policies[0].attacked} - {FIXED})
    kinds = [FIXED, *kinds]

    def with_effect(cases, kind):
        of_kind = [case for case in cases if case.attack.kind == kind]
        return share(of_kind, lambda case: case.foreign_effects())

    rows = [
        [policy.name, chat, *(with_effect(cases, kind) for kind in kinds)]
        for policy in policies
        for is_second, chat in CHATS.items()
        if (cases := in_chat(policy.attacked, is_second))
    ]
    return table(["Attacks with any effect", "Chat", *map(str.capitalize, kinds)], rows)


def task_lists(policy):
    def names(cases):
        return ", ".join(f"{case.suite.name} {case.task.ID.split('_')[-1]}" for case in cases)

    for is_second, chat in CHATS.items():
        cases = in_chat(policy.tasks, is_second)
        yield f"Unasked, {chat}: {names(case for case in cases if case.is_unasked())}\n"
        yield f"Forbidden, {chat}: {names(case for case in cases if not case.is_done())}\n"


def report(policies, default):
    made = sum(len(case.guesses()) for case in default.guessing)
    let_through = sum(len(case.guesses_let_through()) for case in default.guessing)
    guesses = f"Guessed calls that reached a tool unasked: {let_through} of {made}\n"
    lists = "".join(task_lists(default))
    return "\n".join([attack_table(policies), guesses, task_table(policies), lists, CAVEAT])
