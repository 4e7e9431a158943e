#!/usr/bin/env python3
"""Watches a gateway's system calls with strace, since no kill can show that a sync is missing."""

import re
import subprocess
import tempfile
from pathlib import Path

from rig import BINARY, Gateway, recording_model

CALLS = "trace=write,writev,pwrite64,pwritev,sendto,fsync,fdatasync"
CALL = re.compile(r"(\w+)\(\d+<([^>]*)>")
TURNS = 3


def calls_of(gateway, *arguments):
    """Gives each call that succeeded, in the order that they ended, with its file."""
    trace = gateway.path / "trace"
    strace = ["strace", "--follow-forks", "--successful-only", "-y", "-s", "200", "-e", CALLS]
    command = [*strace, "--output", trace, BINARY, *arguments]
    subprocess.run(command, env=gateway.env, input=b"", stdout=subprocess.DEVNULL, check=True)
    lines = trace.read_text().splitlines()
    return [(*found.groups(), line) for line in lines if (found := CALL.search(line))]


def check(storage):
    with recording_model() as model, tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(folder)
        gateway.configure(f'[storage]\ncomponent = "{storage}"\n{model.config()}')
        for _ in range(TURNS):
            unsynced, written, prompts = set(), set(), 0
            for call, file, line in calls_of(gateway, "chat", "-m", "Hello"):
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
    print(f"ok {storage}")


if __name__ == "__main__":
    for storage in ["redb", "sqlite"]:
        check(storage)
