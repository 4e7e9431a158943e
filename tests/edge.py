#!/usr/bin/env python3
"""Tests precompiled components: that they run, and only when the owner's key vouches for them.

The full build precompiles. With no EDGE_BINARY it also loads them, by the same rule. With one, a
box is set up that has only that binary and precompiled files, and its size and memory are reported.
It needs the guests that `cargo test` builds.
"""

import argparse
import json
import os
import platform
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "platforms"))

from harness import BINARY, ROOT, Handler, Home, eventually, serving, toml
from recording_model import recording_model
from served import channel_config, served_home
from telegram import Fake
from tool_home import run_checks

GUESTS = ROOT / "target/guests/wasm32-wasip2/guest"
TARGETS = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"]
CARD = "4111 1111 1111 1111"
TURNS = 100


class Workshop(Home):
    """The owner's machine, with the full build and the signing key."""

    def __init__(self, folder, target):
        super().__init__(folder, {})
        self.target, self.out = target, self.path / "out"
        self.key, self.other_key = self.public_key(), self.public_key(*self.other())

    def other(self):
        return ["--key", self.path / "other.key"]

    def public_key(self, *options):
        return re.search(r"ed25519:\S+", self.run("component", "key", *options))[0]

    def example(self, name):
        folder, code = self.path / name, name.replace("-", "_") + ".wasm"
        folder.mkdir()
        shutil.copy(ROOT / "guests/examples" / name / "component.toml", folder)
        shutil.copy(GUESTS / code, folder)
        return folder

    def script(self, language):
        folder = self.path / f"in-{language}"
        self.run("component", "new", folder, "--lang", language)
        return folder

    def precompile(self, *arguments, out=None, target=None):
        options = ["--out", out or self.out, "--target", target or self.target]
        return self.run("component", "precompile", *arguments, *options)


class Box:
    """Where the precompiled files run. Its `lib` has no runtime that could be compiled."""

    def __init__(self, workshop, edge, runner, languages):
        self.workshop, self.languages, self.lib = workshop, languages, workshop.path / "box/lib"
        self.vouching = f"precompiled_by = {toml(workshop.key)}\n"
        self.program = [BINARY]
        added = [workshop.example("customer-desk"), workshop.example("card-guard")]
        bundled = ["cli", "redb", "openai", "telegram"] if edge else []
        printed = workshop.precompile(*added, *map(workshop.script, languages), *bundled)
        assert self.vouching in printed, printed
        workshop.precompile(added[1], *workshop.other(), out=workshop.path / "other")
        self.signed_by_other = workshop.path / "other/card-guard.cwasm"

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
        return self.workshop.out / f"{name}.cwasm"

    @contextmanager
    def home(self, config=""):
        with served_home(Fake.secrets, self.program) as home:
            home.env |= self.environment
            home.configure(self.vouching + config)
            yield home

    def install(self, home, name):
        home.run("component", "add", self.file(name))
        home.run("component", "classify", name, "PUBLIC")


def refuses(home, file, words):
    said = home.run("component", "add", file, succeeds=False)
    assert words in said, said
    assert "card-guard" not in home.run("component", "list")


def check_only_the_owners_key_vouches(box):
    workshop, signed_by_other = box.workshop, box.signed_by_other
    with box.home() as home:
        refuses(home, signed_by_other, "precompiled_by")
        home.configure(f"{box.vouching}[trusted_keys]\nother = {toml(workshop.other_key)}\n")
        refuses(home, signed_by_other, "precompiled_by")
        home.configure(box.vouching)
        home.run("component", "add", box.file("card-guard"))
    with box.home() as home:
        home.configure(f"[trusted_keys]\nowner = {toml(workshop.key)}\n")
        said = home.run("component", "add", box.file("card-guard"), succeeds=False)
        assert "precompiled_by" in said, said


def flipped(content, offset):
    return content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]


def check_a_damaged_file_is_refused(box):
    whole = box.file("card-guard").read_bytes()
    offsets = [0, whole.index(b"Keeps payment card"), len(whole) // 2, len(whole) - 1]
    lengths = [0, 8, len(whole) // 2, len(whole) - 1]
    with box.home() as home:
        file = home.path / "damaged.cwasm"
        for content in [*(flipped(whole, at) for at in offsets), *(whole[:n] for n in lengths)]:
            file.write_bytes(content)
            refuses(home, file, "error: ")


def split(file):
    """A precompiled file's code, and its signed trailer with the 12 bytes that end the file."""
    whole = file.read_bytes()
    start = -12 - int.from_bytes(whole[-12:-8], "little")
    return whole[:start], whole[start:]


def check_a_scripts_signature_vouches_for_no_native_code(box):
    # Code with its own trailer cut off is the same whichever key signed it.
    (native, _), (program, trailer) = split(box.file("customer-desk")), split(box.file("in-ts"))
    with box.home() as home:
        folder = home.path / "disguised"
        folder.mkdir()
        shutil.copy(box.workshop.path / "customer-desk/component.toml", folder)
        for code, words in [
            (native, "altered"),
            (native + program, "altered"),
            (program, "it is a script"),
        ]:
            (folder / "component.cwasm").write_bytes(code + trailer)
            refuses(home, folder, words)
        assert "customer-desk" not in home.run("component", "list")
        shutil.copy(box.file("customer-desk"), folder / "component.cwasm")
        home.run("component", "add", folder)


def check_an_update_takes_the_same_source_under_a_new_key(box):
    with box.home() as home:
        file = shutil.copy(box.file("card-guard"), home.path)
        home.run("component", "add", file)
        home.configure(f"precompiled_by = {toml(box.workshop.other_key)}\n")
        shutil.copy(box.signed_by_other, file)
        assert "Updated" in home.run("component", "update", "card-guard")
        kept = home.path / "components/card-guard/component.cwasm"
        assert kept.read_bytes() == box.signed_by_other.read_bytes()


def check_another_cpus_file_is_refused(box):
    workshop = box.workshop
    [other] = set(TARGETS) - {workshop.target}
    workshop.precompile(workshop.path / "card-guard", out=workshop.path / other, target=other)
    with box.home() as home:
        refuses(home, workshop.path / other / "card-guard.cwasm", "--target")


def check_the_key_is_checked_at_every_start(box):
    """The signature, and not the copy in the home, is what is trusted."""
    with box.home() as home:
        box.install(home, "in-ts")
        assert "Hello, world!" in home.run("tool", "run", "in-ts")
        home.configure(f"precompiled_by = {toml(box.workshop.other_key)}\n")
        home.run("tool", "run", "in-ts", succeeds=False)
        assert "precompiled_by" in home.run("doctor", succeeds=False)


def check_scripts_run(box):
    with box.home() as home:
        for name in [f"in-{language}" for language in box.languages]:
            home.run("component", "add", box.file(name))
            # A signature grants nothing.
            home.run("tool", "run", name, succeeds=False)
            home.run("component", "classify", name, "PUBLIC")
            assert "Hello, Ada!" in home.run("tool", "run", name, '{"name": "Ada"}')


class Board(Handler):
    def do_POST(self):
        self.server.platform.append(self.body().decode())
        self.answer({"id": 1})


def check_a_rust_plugin_runs_under_a_policy(box):
    posts = []
    with serving(Board, posts) as url, box.home() as home:
        box.install(home, "customer-desk")
        box.install(home, "card-guard")
        plugin = f"[plugins.customer-desk]\ncrm_url = {toml(url)}\nboard_url = {toml(url)}\n"
        home.configure(f"{box.vouching}{plugin}[policies.card-guard]\n")
        home.run("tool", "run", "post_update", '{"text": "All is well"}')
        said = home.run("tool", "run", "post_update", json.dumps({"text": CARD}), succeeds=False)
        assert "card-guard" in said, said
        assert len(posts) == 1 and "All is well" in posts[0], posts


def check_a_policy_is_updated_under_a_running_gateway(box):
    workshop = box.workshop
    newer = shutil.copytree(workshop.path / "card-guard", workshop.path / "newer")
    code = newer / "card_guard.wasm"
    # Other words in an error message make other native code.
    assert b"struct Settings" in code.read_bytes()
    code.write_bytes(code.read_bytes().replace(b"struct Settings", b"struct SETTINGS"))
    workshop.precompile(newer, out=newer)
    with box.home() as home:
        box.install(home, "in-ts")
        box.install(home, "card-guard")
        home.configure(f"{box.vouching}[policies.card-guard]\n")
        home.start()
        # No call comes first, so the version that runs on has not been used yet.
        home.run("component", "update", "card-guard", newer / "card-guard.cwasm")
        assert "Hello, world!" in home.run("tool", "run", "in-ts")
        home.run("component", "classify", "card-guard", "PUBLIC")
        assert "Hello, world!" in home.run("tool", "run", "in-ts")


def check_source_is_refused(box):
    workshop = box.workshop
    packed = workshop.path / "packed.wasm"
    workshop.run("component", "pack", workshop.path / "card-guard", "--sign", "-o", packed)
    with box.home() as home:
        for source in [packed, workshop.path / "card-guard", workshop.path / "in-ts"]:
            refuses(home, source, "component precompile")


def report_memory(home, when):
    lines = Path(f"/proc/{home.process.pid}/status").read_text().splitlines()
    sizes = {line.split(":")[0]: int(line.split()[1]) * 1024 for line in lines if " kB" in line}
    resident, anonymous, peak = (sizes[name] / 1e6 for name in ["VmRSS", "RssAnon", "VmHWM"])
    print(f"{when}: {resident:.1f} MB resident, {anonymous:.1f} MB anonymous, peak {peak:.1f} MB")


def uncache(file):
    """The kernel caches a file that was just written in larger pieces, and maps each whole."""
    with file.open("rb") as opened:
        os.fsync(opened)
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def check_a_gateway_runs(box):
    print(f"The binary: {box.binary.stat().st_size / 1e6:.1f} MB")
    for file in sorted((box.lib / "triggerfish").iterdir()):
        print(f"{file.name}: {file.stat().st_size / 1e6:.1f} MB")
    if len(box.program) > 1:
        print("The memory below includes the runner's own.")
    with (
        recording_model() as model,
        Fake() as telegram,
        box.home(model.config() + channel_config(telegram)) as home,
    ):
        home.start()
        eventually(lambda: len(telegram.called("getUpdates")) > 1, home.log)
        report_memory(home, "Idle, just installed")
        home.stop()
        uncache(box.binary)
        polls = len(telegram.called("getUpdates"))
        home.start()
        eventually(lambda: len(telegram.called("getUpdates")) > polls + 1, home.log)
        report_memory(home, "Idle, with the binary read from disk")
        for turn in range(1, TURNS + 1):
            telegram.say(f"Message {turn}")
            assert telegram.wait_for(turn)[-1] == f"Heard: Message {turn}"
        report_memory(home, f"After {TURNS} turns")

        for count, language in enumerate(box.languages, start=TURNS + 1):
            box.install(home, f"in-{language}")
            model.will += [{"call": f"in-{language}", "with": {"name": language}}, "Greeted."]
            telegram.say("Greet someone")
            assert telegram.wait_for(count)[-1] == "Greeted."
            assert f"Hello, {language}!" in json.dumps(model.requests[-1])
            report_memory(home, f"After a call to in-{language}")
        home.stop()
        home.run("audit", "verify")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edge", nargs="?", metavar="EDGE_BINARY")
    parser.add_argument("--runner", type=shlex.split, default=[], help="such as an emulator")
    native = f"{platform.machine()}-unknown-linux-gnu"
    parser.add_argument("--target", choices=TARGETS, default=native, help="that of EDGE_BINARY")
    options = parser.parse_args()
    if not options.edge and (options.runner or options.target != native):
        parser.error("--runner and --target are for an EDGE_BINARY")

    checks = [
        check_only_the_owners_key_vouches,
        check_a_damaged_file_is_refused,
        check_a_scripts_signature_vouches_for_no_native_code,
        check_another_cpus_file_is_refused,
        check_the_key_is_checked_at_every_start,
        check_scripts_run,
        check_a_rust_plugin_runs_under_a_policy,
    ]
    if options.edge:
        checks += [
            check_a_policy_is_updated_under_a_running_gateway,
            check_source_is_refused,
            check_a_gateway_runs,
        ]
    else:
        # On a box, a new key would need its storage precompiled again too.
        checks.append(check_an_update_takes_the_same_source_under_a_new_key)
    # Python's runtime takes minutes to compile with a debug build.
    languages = ["ts", "python"] if options.edge else ["ts"]
    with tempfile.TemporaryDirectory() as folder:
        workshop = Workshop(folder, options.target)
        run_checks(checks, Box(workshop, options.edge, options.runner, languages))


if __name__ == "__main__":
    main()
