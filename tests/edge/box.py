"""An owner's machine that precompiles components, and a box that runs them."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.support.config import toml
from tests.support.home import Home, temporary_home
from tests.support.paths import BINARY, copy_example
from tests.support.platforms.telegram import FakeTelegram


class OwnerHome(Home):
    """The owner's machine, with the full build and the signing key."""

    def __init__(self, folder, target):
        super().__init__(folder)
        self.target, self.out = target, self.path / "out"
        self.key, self.other_key = self.public_key(), self.public_key(*self.other())

    def other(self):
        return ["--key", self.path / "other.key"]

    def public_key(self, *options):
        return re.search(r"ed25519:\S+", self.run("component", "key", *options))[0]

    def example(self, name):
        return copy_example(name, self.path / name)

    def script(self, language):
        folder = self.path / f"in-{language}"
        self.run("component", "new", folder, "--lang", language)
        return folder

    def precompile(self, *arguments, out=None, target=None):
        options = ["--out", out or self.out, "--target", target or self.target]
        return self.run("component", "precompile", *arguments, *options)


class Box:
    """Where the precompiled files run. Its `lib` has no runtime that could be compiled."""

    def __init__(self, owner, edge, runner, languages):
        self.owner, self.languages, self.lib = owner, languages, owner.path / "box/lib"
        self.vouching = f"precompiled_by = {toml(owner.key)}\n"
        self.program = [BINARY]
        added = [owner.example("customer-desk"), owner.example("card-guard")]
        bundled = ["cli", "redb", "openai", "telegram"] if edge else []
        printed = owner.precompile(*added, *map(owner.script, languages), *bundled)
        assert self.vouching in printed, printed
        owner.precompile(added[1], *owner.other(), out=owner.path / "other")
        self.signed_by_other = owner.path / "other/card-guard.cwasm"

        (self.lib / "triggerfish").mkdir(parents=True)
        runtimes = [{"ts": "typescript"}.get(language, language) for language in languages]
        for name in bundled + runtimes:
            shutil.copy(self.file(name), self.lib / "triggerfish")
        if edge:
            self.lib.with_name("bin").mkdir()
            self.binary = Path(shutil.copy(edge, self.lib.with_name("bin")))
            self.program = [*runner, self.binary]
        self.environment = {"TRIGGERFISH_RUNTIMES": "" if edge else str(self.lib / "triggerfish")}

    def file(self, name):
        return self.owner.out / f"{name}.cwasm"

    @contextmanager
    def home(self, config=""):
        with temporary_home(FakeTelegram.secrets) as home:
            home.program = self.program
            home.env |= self.environment
            home.configure(self.vouching + config)
            yield home

    def install(self, home, name):
        home.run("component", "add", self.file(name))
        home.run("component", "classify", name, "PUBLIC")
