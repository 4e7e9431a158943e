"""Fills the disk under a running gateway, and then makes room.

The disk is a small tmpfs where this may mount one. Elsewhere, and in one long run, the gateway's
RLIMIT_FSIZE is lowered, so that its writes fail with EFBIG in place of ENOSPC. Both need Linux.
"""

import errno
import os
import random
import resource
import subprocess
from functools import partial

import pytest

from tests.faults.office import OUTAGE, Office, opened, summary
from tests.support.paths import temporary_folder

# Many more than it takes to use up the room that a database has in hand.
PEOPLE = 300
PADDING = "x" * 20_000


class Tmpfs:
    def __init__(self, folder):
        self.folder, self.ballast = folder, folder / "ballast"

    def fill(self, gateway, spare):
        with self.ballast.open("wb", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC, error
            ballast.truncate(ballast.tell() - spare)

    def make_room(self, gateway):
        self.ballast.unlink()


class SizeLimit:
    folder = None

    def fill(self, gateway, spare):
        self.limit(gateway, 4096 + spare)

    def make_room(self, gateway):
        self.limit(gateway, resource.getrlimit(resource.RLIMIT_FSIZE)[0])

    def limit(self, gateway, size):
        if gateway.process.poll() is None:
            hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
            resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (size, hard))


@pytest.fixture
def disk(may_mount):
    with temporary_folder() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder]
        if may_mount and os.geteuid() == 0 and subprocess.run(mount, check=False).returncode == 0:
            try:
                yield Tmpfs(folder)
            finally:
                subprocess.run(["umount", folder], check=True)
        else:
            yield SizeLimit()


def write_until_it_fails(office, gateway):
    """Gives the person whose message met the failure, and its id."""
    has_failed = partial(gateway.has_logged, OUTAGE, len(gateway.lines))
    for sender in office.unused:
        id = office.say("copy", sender, PADDING)
        office.until(lambda id=id: office.outcome(id) or has_failed())
        if has_failed():
            return sender, id
    raise AssertionError("storage never failed")


def goes_on_with_room(office, gateway, disk):
    disk.make_room(gateway)
    assert "accepted" in office.ask("copy", next(office.unused))
    # Only so as not to wait for it to try the failed message again.
    gateway.kill()
    gateway.start()


def is_killed_while_full(office, gateway, disk):
    gateway.kill()
    if isinstance(disk, Tmpfs):
        # It may refuse to start, but must do no harm by trying.
        gateway.try_start()
        gateway.kill()
    disk.make_room(gateway)
    gateway.start()


def is_left_alone(office, gateway, disk):
    disk.make_room(gateway)


RECOVERIES = [goes_on_with_room, is_killed_while_full, is_left_alone]


@pytest.mark.parametrize("storage", ["redb", "sqlite"])
@pytest.mark.parametrize(
    ("rounds", "may_mount"),
    [
        pytest.param(2, True, id="2"),
        pytest.param(9, True, id="9", marks=pytest.mark.long),
        pytest.param(9, False, id="9-no-mount", marks=pytest.mark.long),
    ],
)
def test_every_promise_outlasts_a_full_disk(storage, disk, rounds, seed):
    office, chance = Office(PEOPLE), random.Random(f"{storage} {seed}")
    with opened(office, storage, disk.folder) as gateway:
        gateway.start()
        office.ask("copy", next(office.unused))
        for round in range(rounds):
            disk.fill(gateway, chance.randrange(200_000))
            sender, id = write_until_it_fails(office, gateway)
            RECOVERIES[round % len(RECOVERIES)](office, gateway, disk)
            office.wait_for(id)
            office.ask("leak", sender)
        gateway.kill()
        gateway.start()
        tally = office.check(gateway)
    way = type(disk).__name__
    print(f"{rounds} full disks ({way}) on {storage}: {summary(tally)}")
