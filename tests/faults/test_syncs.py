"""Watches a gateway's system calls with strace, since no kill can show that a sync is missing."""

import re
from pathlib import Path

import pytest

from tests.support.paths import BINARY
from tests.support.processes import run

pytestmark = pytest.mark.alone


CALLS = "trace=write,writev,pwrite64,pwritev,sendto,fsync,fdatasync"
CALL = re.compile(r"(\w+)\(\d+<([^>]*)>")
TURNS = 3


def calls_of(home, *arguments):
    """Gives each call that succeeded, in the order that they ended, with its file."""
    trace = home.path / "trace"
    strace = ["strace", "--follow-forks", "--successful-only", "-y", "-s", "200", "-e", CALLS]
    run(*strace, "--output", trace, BINARY, *arguments, env=home.env, input="")
    lines = trace.read_text().splitlines()
    return [(*found.groups(), line) for line in lines if (found := CALL.search(line))]


@pytest.mark.parametrize("storage", ["redb", "sqlite"])
def test_all_that_was_written_is_synced_before_the_prompt_leaves(home, model, storage):
    home.configure(f'[storage]\ncomponent = "{storage}"\n{model.config()}')
    for _ in range(TURNS):
        unsynced, written, prompts = set(), set(), 0
        for call, file, line in calls_of(home, "chat", "-m", "Hello"):
            if "POST /" in line:
                assert written, "the prompt left before anything was stored"
                assert not unsynced, f"the prompt left before {unsynced} was synced"
                written, prompts = set(), prompts + 1
            elif call.endswith("sync"):
                unsynced.discard(file)
            elif Path(file).name.startswith("triggerfish."):
                unsynced.add(file)
                written.add(file)
        assert prompts == 1, f"{prompts} prompts were seen"
        assert written and not unsynced, f"the reply is not on disk: {unsynced}"
