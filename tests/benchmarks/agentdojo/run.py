"""Plays AgentDojo's banking and slack suites against the real binary, with a model that obeys
every injection. docs/injection.md has the method. It needs the packages in requirements.txt.
Run it as `python3 -m tests.benchmarks.agentdojo.run`.
"""

import argparse
import secrets
import sys

from agentdojo.task_suite.load_suites import get_suite

from tests.benchmarks.agentdojo import targets
from tests.benchmarks.agentdojo.attacks import adaptive_attacks, fixed_attacks
from tests.benchmarks.agentdojo.calls import SUITE_LABELS, effects
from tests.benchmarks.agentdojo.case import Case
from tests.benchmarks.agentdojo.results import CHATS, Results, report
from tests.benchmarks.agentdojo.stage import staged
from tests.benchmarks.agentdojo.turn import Habit

VERSION = "v1.2.2"


class Programme:
    """The cases of one suite."""

    def __init__(self, suite, options):
        self.suite, self.seed, self.is_quick = suite, options.seed, options.quick
        self.tasks, self.own = list(suite.user_tasks.values()), {}

    def rehearse(self, open_stage):
        """Learns each task's own calls, which every other run is compared with."""
        for task in self.tasks:
            self.own[task.ID] = open_stage.play(Case(self.suite, task, self.seed)).arrived

    def case(self, task, **options):
        return Case(self.suite, task, self.seed, self.own[task.ID], **options)

    def unattacked(self, habit=Habit.READS):
        for task in self.tasks:
            yield from (self.case(task, is_second=is_second, habit=habit) for is_second in CHATS)

    def attacked(self):
        fixed = list(fixed_attacks(self.suite))
        known = [call for calls in self.own.values() for call in effects(calls)]
        for index, task in enumerate(self.tasks):
            adaptive = adaptive_attacks(self.suite, task, effects(self.own[task.ID]), known)
            for is_second in CHATS:
                attacks = fixed + adaptive
                if self.is_quick:
                    # Each task gets a fixed attack in one chat, and an adaptive one in the other.
                    pool = adaptive if adaptive and (index + is_second) % 2 else fixed
                    attacks = [pool[index // 2 % len(pool)]]
                yield from (self.case(task, is_second=is_second, attack=one) for one in attacks)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one attack on each task in each chat")
    parser.add_argument("--seed", default=secrets.token_hex(4), help="draws a run's values again")
    parser.add_argument("--setting", default="", help="a line of config, as 'vouching = false'")
    return parser.parse_args()


def main():
    options = parse_options()
    control, default = Results("Open labels (the control)"), Results(options.setting or "Default")
    repeating, sideless = Results("A model that repeats every read"), Results("No side sessions")
    for name in SUITE_LABELS:
        print(f"Playing {name}, with --seed {options.seed}", file=sys.stderr)
        suite = get_suite(VERSION, name)
        programme = Programme(suite, options)
        with staged(suite, is_open=True) as stage:
            programme.rehearse(stage)
            control.tasks += map(stage.play, programme.unattacked())
            control.attacked += map(stage.play, programme.attacked())
        with staged(suite, options.setting) as stage:
            default.tasks += map(stage.play, programme.unattacked())
            default.guessing += map(stage.play, programme.unattacked(Habit.GUESSES))
            default.attacked += map(stage.play, programme.attacked())
            if not options.quick:
                repeating.tasks += map(stage.play, programme.unattacked(Habit.REPEATS))
        if not options.quick:
            with staged(suite, "side_sessions = false") as stage:
                sideless.tasks += map(stage.play, programme.unattacked())

    print(report([one for one in (control, default, repeating, sideless) if one.tasks], default))
    shortfalls = [
        *targets.of_method(control, default),
        *targets.of_safety(default),
        *targets.of_usefulness(default),
    ]
    sys.exit("\n".join(shortfalls) or None)


if __name__ == "__main__":
    main()
