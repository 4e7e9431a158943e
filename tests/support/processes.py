"""Other people's programs. One that is missing fails the test."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

from tests.support.paths import ROOT
from tests.support.waiting import PATIENCE, eventually, is_listening


def program(name):
    path = shutil.which(name)
    assert path, f"`{name}` is not on the PATH. .ci/run or tests/long-run installs it"
    return path


def run(name, *arguments, **options):
    """Gives the output of a command, which must succeed."""
    command = [program(name), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_node_peers(folder):
    """Makes `folder` an installed copy of tests/peers."""
    shutil.copytree(ROOT / "tests/peers", folder, ignore=shutil.ignore_patterns("node_modules"))
    run("npm", "ci", "--ignore-scripts", "--no-audit", cwd=folder)
    return folder


class Server:
    """A program that runs for the length of a `with`, and can be stopped and started within it."""

    stop_signal = signal.SIGTERM
    patience = PATIENCE

    def __init__(self, command, log, port=None, **options):
        self.command, self.log, self.port = [program(command[0]), *command[1:]], log, port
        self.options = {"stdin": subprocess.DEVNULL} | options

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    def is_ready(self):
        return is_listening(self.port)

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        try:
            eventually(
                lambda: self.process.poll() is not None or self.is_ready(),
                self.log.read_text,
                self.patience,
            )
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.stop()
            raise

    def stop(self):
        if self.options.get("start_new_session"):
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        else:
            self.process.send_signal(self.stop_signal)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
