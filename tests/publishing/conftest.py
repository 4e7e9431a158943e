"""An author with a built project of each kind, and a registry."""

import itertools

import pytest

from tests.publishing.registry import running_registry
from tests.support.authoring import KINDS, AuthorHome, make_projects, toy_chat
from tests.support.paths import ROOT, temporary_folder


class Bench:
    def __init__(self, folder, registry):
        assert not folder.is_relative_to(ROOT), "the projects must be outside the workspace"
        self.folder, self.registry, self.numbers = folder, registry, itertools.count()
        self.author = self.home()
        self.projects = make_projects(self.author, folder, KINDS)
        self.key = self.author.json("component", "key")["public_key"]
        self.trusting = f'[trusted_keys]\nacme = "{self.key}"\n'

    def home(self, config=""):
        home = AuthorHome(self.folder / f"home-{next(self.numbers)}")
        home.configure(config)
        return home

    def reference(self, name, tag="1"):
        return f"{self.registry.host}/acme/{name}:{tag}"

    def pack(self, kind):
        file = self.folder / f"my-{kind}.wasm"
        self.author.run("component", "pack", self.projects[kind], "-o", file, "--sign")
        return file

    def ship(self, kind, home):
        """Packs it, pushes it and has `home` add it, which must grant it nothing."""
        reference = self.reference(kind)
        pushed = self.author.json("component", "push", self.pack(kind), reference)
        added = home.json("component", "add", reference)
        assert (added["status"], added["digest"]) == ("UNTRUSTED", pushed["digest"]), added
        origin = home.json("component", "inspect", f"my-{kind}")["origin"]
        assert (origin["pinned"], origin["signer"]) == (pushed["reference"], self.key), origin

    def toy_chat(self):
        return toy_chat(self.projects["channel"] / "platform.py", self.folder / "chat.log")


@pytest.fixture(scope="package")
def bench():
    with temporary_folder() as folder, running_registry() as registry:
        yield Bench(folder, registry)
