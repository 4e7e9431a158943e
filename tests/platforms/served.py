"""A home whose `serve` a check starts, signals and starts again."""

import subprocess
import tempfile
from contextlib import contextmanager
from http.client import HTTPConnection

from harness import BINARY, Home, eventually, free_port, toml


class ServedHome(Home):
    def __init__(self, folder, secrets, program):
        super().__init__(folder, secrets)
        self.program, self.port, self.process = program, free_port(), None

    def configure(self, config):
        (self.path / "triggerfish.toml").write_text(f'listen = "127.0.0.1:{self.port}"\n{config}')

    def run(self, *arguments, succeeds=True):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        command = [*self.program, *arguments]
        done = subprocess.run(command, input="", env=self.env, check=False, **pipes)
        assert done.returncode == (0 if succeeds else 1), (done.returncode, done.stdout)
        return self.without_secrets(done.stdout)

    def start(self):
        """As a service manager does it, with nothing on standard input."""
        with (self.path / "log").open("w") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen([*self.program, "serve"], env=self.env, **pipes)
        eventually(lambda: "Serving" in self.log() or self.process.poll() is not None, self.log)
        assert self.process.poll() is None, self.log()

    def exited(self):
        eventually(lambda: self.process.poll() is not None, self.log)
        assert self.process.returncode == 0, (self.process.returncode, self.log())

    def stop(self):
        self.process.terminate()
        self.exited()

    def request(self, path, headers=(), body=None):
        """The status and text of the answer. With a body it is a POST."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request("POST" if body else "GET", path, body, dict(headers))
            answer = connection.getresponse()
            return answer.status, self.without_secrets(answer.read().decode())
        finally:
            connection.close()


@contextmanager
def served_home(secrets=(), program=(BINARY,)):
    with tempfile.TemporaryDirectory() as folder:
        home = ServedHome(folder, dict(secrets), program)
        try:
            yield home
        finally:
            if home.process:
                home.process.kill()
                home.process.wait()


def channel_config(platform):
    """The platform as `[channels.chat]`, with its person as the owner."""
    section = {"component": platform.component, "owners": [platform.sender], **platform.settings()}
    keys = "".join(f"{key} = {toml(value)}\n" for key, value in section.items())
    return f"[channels.chat]\n{keys}"
