#!/usr/bin/env python3
"""Takes components from the templates, through a real registry, to a turn on an unchanged binary.

It needs cargo, openssl, and Debian's docker-registry and skopeo. `--quick` runs the main checks.
Any other arguments are parts of the names of the checks to run.
"""

import base64
import itertools
import json
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parent / folder) for folder in ("platforms", "publishing")]

import refusals
import updates
from harness import ROOT
from packed import MANIFEST, SIGNATURE, sections
from recording_model import recording_model
from registry import running_registry, sha256
from tool_home import run_checks
from workshop import Workshop, check_a_turn, make_projects, toy_chat

KINDS = ["storage", "provider", "policy", "plugin", "channel", "ts", "python"]
# What comes before the 32 bytes of an Ed25519 public key in DER.
KEY_HEADER = bytes.fromhex("302a300506032b6570032100")
CALLER = """export async function execute(sdk) {
  const { status } = await fetch(`@URL@/${sdk.arguments.name}`);
  sdk.emitData({ classification: "PUBLIC", payload: status, source: sdk.tool });
  return { success: true };
}"""


class Bench:
    """An author with a project of each kind, and a registry."""

    def __init__(self, folder, registry):
        assert not folder.is_relative_to(ROOT), "the projects must be outside the workspace"
        self.folder, self.registry, self.numbers = folder, registry, itertools.count()
        self.author = self.home()
        self.projects = make_projects(self.author, folder, KINDS)
        self.key = self.author.json("component", "key")["public_key"]
        self.trusting = f'[trusted_keys]\nacme = "{self.key}"\n'

    def home(self, config=""):
        home = Workshop(self.folder / f"home-{next(self.numbers)}")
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


def check_each_template_passes_its_suite(bench):
    with bench.toy_chat() as chat:
        options = {"channel": chat.suite_options()}
        least = {"storage": 7, "provider": 3, "channel": 15, "policy": 4, "plugin": 2}
        for kind, count in least.items():
            passed = bench.author.passes_suite(bench.projects[kind], *options.get(kind, []))
            assert len(passed) >= count, (kind, passed)


def check_a_turn_on_three_components_from_a_registry(bench):
    home = bench.home(bench.trusting)
    for kind in ("storage", "provider", "channel"):
        bench.ship(kind, home)
        home.run("component", "classify", f"my-{kind}", "RESTRICTED")
    assert "acme" in home.run("component", "inspect", "my-storage").replace("/acme/", "")
    with bench.toy_chat() as chat:
        check_a_turn(home, chat, bench.trusting)

    with recording_model() as model:
        storage = '[storage]\ncomponent = "my-storage"\n'
        home.configure(f'{storage}[providers.my-provider]\nbase_url = "{model.url}"\n')
        assert "Heard: a real server" in home.run("chat", "-m", "a real server")


def check_plugins_in_each_language_from_a_registry(bench):
    home = bench.home(bench.trusting)
    for kind in ("plugin", "ts", "python"):
        bench.ship(kind, home)
        home.run("tool", "run", f"my-{kind}", succeeds=False)
        home.run("component", "classify", f"my-{kind}", "PUBLIC")
        assert home.call(f"my-{kind}", name="Ann") == {"greeting": "Hello, Ann!", "count": 1}


def check_the_policy_template_keeps_its_word_from_a_service(bench):
    project, home = bench.folder / "caller", bench.home()
    home.run("component", "new", project, "--lang", "ts")
    bench.ship("policy", home)
    with recording_model() as server:
        (project / "plugin.ts").write_text(CALLER.replace("@URL@", server.url))
        with (project / "component.toml").open("a") as manifest:
            manifest.write(f'[services.any]\nurl = "{server.url}"\n')
        home.run("component", "add", project)
        for name in ("caller", "my-policy"):
            home.run("component", "classify", name, "RESTRICTED")
        home.configure(f'private_origins = ["{server.url}"]\n[policies.my-policy]\n')
        assert home.call("caller", name="Herring") == 200
        home.fails("caller", "my-policy", name="Swordfish")


def check_packing_keeps_the_digest_and_the_files(bench):
    home = bench.home()
    for kind in ("policy", "ts"):
        project, packed = bench.projects[kind], bench.pack(kind)
        digests = {home.json("component", "add", path)["digest"] for path in (project, packed)}
        assert len(digests) == 1, digests
        first = packed.read_bytes()
        assert bench.pack(kind).read_bytes() == first, "packing is not repeatable"
        assert sections(first)[MANIFEST] == (project / "component.toml").read_bytes()
    assert sections(first)["triggerfish:file:plugin.ts"] == (project / "plugin.ts").read_bytes()


def check_openssl_agrees_on_keys_and_signatures(bench):
    def openssl(*arguments):
        command = ["openssl", *arguments]
        return subprocess.run(command, cwd=bench.folder, capture_output=True, check=False)

    key, file = bench.folder / "openssl.key", bench.folder / "openssl.wasm"
    openssl("genpkey", "-algorithm", "ed25519", "-out", key)
    for private in (key, bench.author.path / "signing.key"):
        options = ["-o", file, "--sign", "--key", private]
        packed = bench.author.json("component", "pack", bench.projects["policy"], *options)
        section = json.loads(sections(file.read_bytes())[SIGNATURE])
        public = KEY_HEADER + base64.b64decode(section["key"].removeprefix("ed25519:"))
        assert public == openssl("pkey", "-in", private, "-pubout", "-outform", "DER").stdout
        assert private.stat().st_mode & 0o077 == 0

        (bench.folder / "public").write_bytes(public)
        (bench.folder / "signature").write_bytes(base64.b64decode(section["signature"]))
        for digest, holds in ((packed["digest"], True), (sha256(b"other"), False)):
            (bench.folder / "signed").write_text(f"triggerfish component\n{digest}")
            verify = "pkeyutl -verify -pubin -keyform DER -inkey public -rawin -in signed"
            assert holds == (openssl(*verify.split(), "-sigfile", "signature").returncode == 0)


def check_skopeo_finds_the_wasm_artifact_layout(bench):
    reference, packed = bench.reference("layout"), bench.pack("provider")
    pushed = bench.author.json("component", "push", packed, reference)
    raw, blobs = bench.registry.download(reference)
    assert pushed["reference"].endswith(f"@{sha256(raw)}"), pushed

    manifest = json.loads(raw)
    (layer,), config = manifest["layers"], json.loads(blobs[manifest["config"]["digest"]])
    assert manifest["schemaVersion"] == 2
    assert manifest["mediaType"] == "application/vnd.oci.image.manifest.v1+json"
    assert manifest["config"]["mediaType"] == "application/vnd.wasm.config.v0+json"
    assert layer["mediaType"] == "application/wasm"
    assert blobs[layer["digest"]] == packed.read_bytes()
    assert (config["architecture"], config["os"]) == ("wasm", "wasip2"), config
    assert config["layerDigests"] == [layer["digest"]], config
    assert datetime.fromisoformat(config["created"]).tzinfo, config
    assert config["component"]["exports"] == ["triggerfish:api/llm@1.1.0"], config
    assert "triggerfish:api/llm-stream@1.1.0" in config["component"]["imports"], config


CHECKS = [
    check_each_template_passes_its_suite,
    check_a_turn_on_three_components_from_a_registry,
    check_plugins_in_each_language_from_a_registry,
    check_the_policy_template_keeps_its_word_from_a_service,
    check_packing_keeps_the_digest_and_the_files,
    check_openssl_agrees_on_keys_and_signatures,
    check_skopeo_finds_the_wasm_artifact_layout,
    *refusals.CHECKS,
    *updates.CHECKS,
]
QUICK = ["a_turn", "skopeo", "openssl", "altered", "trusted_keys", "private_key", "running_gateway"]
QUICK += ["rides_along", "signer_too", "raised_quota", "many_folders"]

if __name__ == "__main__":
    wanted = QUICK if sys.argv[1:] == ["--quick"] else sys.argv[1:] or [""]
    checks = [check for check in CHECKS if any(part in check.__name__ for part in wanted)]
    assert checks, "no check has such a name"
    with tempfile.TemporaryDirectory() as folder, running_registry() as registry:
        run_checks(checks, Bench(Path(folder), registry))
