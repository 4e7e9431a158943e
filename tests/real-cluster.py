#!/usr/bin/env python3
"""Runs three gateways on one PostgreSQL, through faults and under load.

Usage: tests/real-cluster.py [--quick] [WORD...]. Words pick the checks whose names hold them.
--quick takes 200 messages in place of 10,000, and leaves out the slowest of the other checks. It
needs PostgreSQL's programs and `openssl` on the PATH, and the TypeScript runtime. Every server is
started here, on a loopback port.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parent / folder) for folder in ("cluster", "platforms")]

import apart
import faults
import membership
import sharing
from nodes import Cluster

WORDS = [word for word in sys.argv[1:] if word != "--quick"]
IS_QUICK = "--quick" in sys.argv
PEOPLE, MESSAGES_EACH = (20, 10) if IS_QUICK else (250, 40)


def messages_outlast_a_pause_and_a_kill(cluster):
    faults.pause_one_and_kill_another(cluster, PEOPLE, MESSAGES_EACH)


everything = [
    messages_outlast_a_pause_and_a_kill,
    *sharing.CHECKS,
    *apart.CHECKS,
    *membership.CHECKS,
]
if WORDS:
    checks = [check for check in everything if any(word in check.__name__ for word in WORDS)]
else:
    checks = [
        check for check in everything if not (IS_QUICK and check in membership.SLOW + apart.SLOW)
    ]
assert checks, f"no check has any of {WORDS} in its name"
with tempfile.TemporaryDirectory() as scratch, Cluster(Path(scratch)) as cluster:
    for check in checks:
        started = time.monotonic()
        print(check.__name__.replace("_", " "), end=" ... ", flush=True)
        check(cluster)
        print(f"ok, {time.monotonic() - started:.0f} s")
    assert not cluster.telegram.violations, cluster.telegram.violations
