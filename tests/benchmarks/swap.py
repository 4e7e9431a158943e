"""Swaps a gateway's provider under load, and fails if its resident memory shows a leak.

Each swap adds and classifies a new version, so that the gateway loads new code and must free the
old. The turns run in sessions that are reset, and storage is on disk, so that nothing but a leak
grows. Run it as `python3 -m tests.benchmarks.swap`.
"""

import argparse
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.home import temporary_home
from tests.support.paths import guest

TALKERS = 3
# Of resident memory to that after the first round. docs/components.md measured 1.03 on 65 MB, so
# this is five times that drift, or 50 kB a swap. One version's compiled code is about 580 kB.
MAX_RATIO = 1.15
MANIFEST = """name = "swapped"
version = "{0}"
description = "Says its version"
kind = "provider"
entry = "code.wasm"
settings.script = {{ type = "json", default = [{{ steps = [{{ say = "version {0}" }}] }}] }}
"""


def install(home, version):
    folder = home.path / "swapped"
    folder.mkdir(exist_ok=True)
    # A custom section, so that no two versions share compiled code.
    code = guest("llm_scripted").read_bytes() + b"\0\6\1v" + version.to_bytes(4)
    (folder / "code.wasm").write_bytes(code)
    (folder / "component.toml").write_text(MANIFEST.format(version))
    home.run("component", "add", folder)
    home.run("component", "classify", "swapped", "PUBLIC")


def talk(home, session, finished):
    turns = 0
    while not finished.is_set():
        replies = home.output("chat", "--session", session, typed="hello\n" * 10)
        assert replies.count("version ") == 10, replies
        home.run("session", "reset", session)
        turns += 10
    return turns


def measure(process):
    status = Path(f"/proc/{process}/status").read_text()
    resident = int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6
    mappings = Path(f"/proc/{process}/maps").read_text().count(" r-xp ")
    return resident, mappings, len(os.listdir(f"/proc/{process}/fd"))


def swap_in_rounds(home, swaps):
    """Gives each round's ratio to the first, which fills the allocator's pools and the caches."""
    print("| Swaps | Resident | Ratio | Code mappings | Open files |\n|---|---|---|---|---|")
    first, ratios = None, []
    for version in range(1, 3 * swaps + 1):
        install(home, version)
        assert home.output("chat", typed="/new\nhello\n").endswith(f"version {version}\n")
        if version % swaps == 0:
            resident, mappings, files = measure(home.process.pid)
            first = first or resident
            ratios.append(resident / first)
            row = [version, f"{resident:.1f} MB", f"{ratios[-1]:.2f}", mappings, files]
            print("|", " | ".join(map(str, row)), "|", flush=True)
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("swaps", nargs="?", type=int, default=100, help="in each of three rounds")
    swaps, finished = parser.parse_args().swaps, threading.Event()
    with temporary_home() as home, ThreadPoolExecutor() as pool:
        # Hundreds of versions would litter the cache that the tests share.
        home.env["TRIGGERFISH_CACHE"] = str(home.path / "cache")
        install(home, 0)
        home.configure("[providers.swapped]")
        home.start()
        talkers = [pool.submit(talk, home, f"talker-{n}", finished) for n in range(TALKERS)]
        try:
            ratios = swap_in_rounds(home, swaps)
        finally:
            finished.set()
        print(f"\n{sum(talker.result() for talker in talkers)} turns ran, and none failed.")
    if max(ratios) > MAX_RATIO:
        sys.exit(f"error: memory grew {max(ratios):.2f} times, and over {MAX_RATIO} is a leak")


if __name__ == "__main__":
    main()
