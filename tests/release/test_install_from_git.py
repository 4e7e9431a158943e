"""`cargo install --git`, which is a whole release build."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.release


def test_the_last_commit_installs_and_chats():
    script = Path(__file__).with_name("install-from-git.sh")
    assert subprocess.run([script], check=False).returncode == 0
