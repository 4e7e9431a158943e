#!/usr/bin/env python3
"""Swaps a gateway's provider under load, and reports its resident memory as it goes.

Usage: tests/benchmarks/swap.py BINARY [SWAPS]. Each swap adds and classifies a new version, so
that the gateway loads new code and must free the old. The turns run in sessions that are reset,
and storage is on disk, so that nothing but a leak grows.
"""

import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CODE = ROOT / "target/guests/wasm32-wasip2/guest/llm_scripted.wasm"
BINARY = Path(sys.argv[1]).resolve()
SWAPS = int(sys.argv[2]) if sys.argv[2:] else 100
TALKERS = 3
MANIFEST = """name = "swapped"
version = "{0}"
description = "Says its version"
kind = "provider"
entry = "code.wasm"
settings.script = {{ type = "json", default = [{{ steps = [{{ say = "version {0}" }}] }}] }}
"""


def triggerfish(*arguments, typed=""):
    command = [BINARY, *arguments]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(version):
    # A custom section, so that no two versions share compiled code.
    (folder / "code.wasm").write_bytes(CODE.read_bytes() + b"\0\6\1v" + version.to_bytes(4))
    (folder / "component.toml").write_text(MANIFEST.format(version))
    triggerfish("component", "add", folder)
    triggerfish("component", "classify", "swapped", "PUBLIC")


def talk(session):
    turns = 0
    while not finished.is_set():
        replies = triggerfish("chat", "--session", session, typed="hello\n" * 10)
        assert replies.count("version ") == 10, replies
        triggerfish("session", "reset", session)
        turns += 10
    return turns


def measure(process):
    status = Path(f"/proc/{process}/status").read_text()
    resident = int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6
    mappings = Path(f"/proc/{process}/maps").read_text().count(" r-xp ")
    return resident, mappings, len(os.listdir(f"/proc/{process}/fd"))


def swap_in_rounds(process):
    """The first round fills the allocator's pools and the storage's cache."""
    print("| Swaps | Resident | Ratio | Code mappings | Open files |\n|---|---|---|---|---|")
    first = None
    for version in range(1, 3 * SWAPS + 1):
        install(version)
        assert triggerfish("chat", typed="/new\nhello\n").endswith(f"version {version}\n")
        if version % SWAPS == 0:
            resident, mappings, files = measure(process)
            first = first or resident
            row = [version, f"{resident:.1f} MB", f"{resident / first:.2f}", mappings, files]
            print("|", " | ".join(map(str, row)), "|", flush=True)


with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
    home, folder, finished = Path(temporary, "home"), Path(temporary, "swapped"), threading.Event()
    os.environ.update(TRIGGERFISH_HOME=str(home), TRIGGERFISH_KEYCHAIN="off")
    folder.mkdir()
    install(0)
    (home / "triggerfish.toml").write_text("[providers.swapped]")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BINARY, "serve"], text=True, **pipes) as serve:
        try:
            assert any(line.startswith("Serving") for line in serve.stderr)
            talkers = [pool.submit(talk, f"talker-{number}") for number in range(TALKERS)]
            swap_in_rounds(serve.pid)
            finished.set()
            print(f"\n{sum(talker.result() for talker in talkers)} turns ran, and none failed.")
        finally:
            finished.set()
            serve.terminate()
