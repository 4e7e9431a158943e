"""What an author has: a home, projects made from the templates, and the toy chat server."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from tests.support.config import toml
from tests.support.home import Home
from tests.support.paths import ROOT, locked
from tests.support.processes import run
from tests.support.waiting import eventually

KINDS = ["storage", "provider", "policy", "plugin", "channel", "ts", "python"]
BUILDS = ROOT / "target/tmp/authors"
BUILT = "wasm32-wasip2/release"
TOY_TOKEN = {"TOY_TOKEN": "toy-token"}


class AuthorHome(Home):
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        super().__init__(folder)
        self.env |= TOY_TOKEN | {"DOCKER_CONFIG": str(folder / "docker")}

    def refuses(self, words, *arguments):
        """The command must fail, and say each of `words`."""
        said = self.run(*arguments, succeeds=False)
        assert all(word in said for word in words) and "panicked" not in said, said

    def added(self):
        listed = self.json("component", "list")
        return {each["name"]: each for each in listed if not each["bundled"]}

    def passes_suite(self, component, *options):
        """The names of the checks that it passed. It must have failed none."""
        checks = self.json("component", "test", component, *options)
        return [check["name"] for check in checks if check["status"] == "passed"]


def make_projects(home, folder, kinds):
    """Starts `my-KIND` in `folder` for each kind, builds them, and gives their folders by kind.

    `ts` and `python` stand for a plugin in that language.
    """
    projects = {kind: folder / f"my-{kind}" for kind in kinds}
    for kind, project in projects.items():
        language = ["--lang", "rust"] if kind == "plugin" else []
        options = ["--lang", kind] if kind in ("ts", "python") else ["--kind", kind, *language]
        home.run("component", "new", project, *options)
    # All are made before any is built, so that cargo finds its first build of the SDK still fresh.
    BUILDS.mkdir(parents=True, exist_ok=True)
    # Another worker's projects have the same names.
    with locked(BUILDS / "projects.lock"):
        for project in projects.values():
            if (project / "Cargo.toml").exists():
                build(project)
    return projects


def build(project):
    """As an author would, but with the workspace's versions of crates, and one build folder."""
    shutil.copy(ROOT / "Cargo.lock", project)
    command = ["cargo", "build", "--quiet", "--release", "--target", "wasm32-wasip2"]
    env = os.environ | {"CARGO_TARGET_DIR": str(BUILDS)}
    run(*command, cwd=project, env=env)
    (project / "target" / BUILT).mkdir(parents=True, exist_ok=True)
    name = project.name.replace("-", "_")
    shutil.copy(BUILDS / BUILT / f"{name}.wasm", project / "target" / BUILT)


class ToyChat:
    """The channel template's `platform.py`, used as a person would: by typing and reading."""

    def __init__(self, server, output):
        self.server, self.output = server, output
        self.url = self.reads("\n").split()[2]

    def types(self, text):
        print(text, file=self.server.stdin, flush=True)

    def reads(self, words):
        eventually(lambda: words in self.output.read_text(), self.output.read_text)
        return self.output.read_text()

    def suite_options(self):
        return ["--platform", self.url, f"--set=base_url={self.url}", "--set=token=env:TOY_TOKEN"]


@contextmanager
def toy_chat(script, output):
    with output.open("w") as file:
        pipes = {"stdin": subprocess.PIPE, "stdout": file, "encoding": "utf-8"}
        with subprocess.Popen([sys.executable, script, "0"], **pipes) as server:
            try:
                yield ToyChat(server, output)
            finally:
                server.terminate()


def check_a_turn(home, chat, config=""):
    """`home` has classified `my-storage`, `my-provider` and `my-channel`, and uses no others."""
    home.configure(f"""{config}
[storage]
component = "my-storage"
[providers.my-provider]
[channels.my-channel]
base_url = {toml(chat.url)}
token = "env:TOY_TOKEN"
owners = ["you"]
""")
    with home.serving():
        chat.types("Grüß dich")
        chat.reads("bot: You said: Grüß dich\n")

    (session,) = home.json("session", "list")
    assert (session["channel"], session["user"]) == ("my-channel", "owner"), session
    said = [each["parts"] for each in home.json("session", "show", session["id"])["messages"]]
    assert said == [[{"text": "Grüß dich"}], [{"text": "You said: Grüß dich"}]], said
    assert home.json("audit", "verify")["intact"]
    files = (home.path / "storage/my-storage").iterdir()
    assert any(file.name.startswith(b"sessions:".hex()) for file in files)
