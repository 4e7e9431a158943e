"""The key and a secret in a real GNOME Keyring."""

import subprocess
from pathlib import Path

from tests.support.paths import BINARY
from tests.support.processes import program


def test_the_keychain_holds_the_key_and_a_backup_takes_the_secret_out():
    for name in ["dbus-run-session", "gnome-keyring-daemon"]:
        program(name)
    script = Path(__file__).with_name("keychain.sh")
    assert subprocess.run([script, BINARY], check=False).returncode == 0
