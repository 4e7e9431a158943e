"""`component update` and `rollback`, with a plugin whose greeting says which version runs."""

import shutil

import pytest

from tests.support.packed import SIGNATURE, encoded, with_section

pytestmark = pytest.mark.peer


SERVICE = '\n[services.tracker]\nurl = "https://tracker.example"\n'


def publish(bench, reference, word, extra="", *options, author=None):
    project = bench.folder / "changing"
    shutil.copytree(bench.projects["ts"], project, dirs_exist_ok=True)
    source, manifest = project / "plugin.ts", project / "component.toml"
    source.write_text(source.read_text().replace("Hello", word))
    manifest.write_text(manifest.read_text() + extra)
    return (author or bench.author).json("component", "push", project, reference, *options)


def greeting(home):
    return home.call("my-ts")["greeting"].split(",")[0]


def standing(home):
    shown = home.json("component", "inspect", "my-ts")
    return shown["digest"], shown.get("classification", shown["status"])


def test_a_digest_pins(bench):
    reference, home = bench.reference("pinned"), bench.home()
    first = publish(bench, reference, "One")
    publish(bench, reference, "Two")
    home.run("component", "add", f"oci://{first['reference']}")
    assert "up to date" in home.run("component", "update", "my-ts")
    assert standing(home) == (first["digest"], "UNTRUSTED")


def test_an_update_awaits_review_and_a_rollback_restores_the_level(bench):
    reference, home = bench.reference("updated"), bench.home(bench.trusting)
    first = publish(bench, reference, "One")
    home.run("component", "add", reference)
    home.refuses(["no other version"], "component", "rollback", "my-ts")
    home.run("component", "classify", "my-ts", "INTERNAL")
    assert "up to date" in home.run("component", "update", "my-ts")
    assert standing(home) == (first["digest"], "INTERNAL")

    second = publish(bench, reference, "Two", SERVICE)
    assert "tracker.example" in home.run("component", "update", "my-ts")
    assert standing(home) == (second["digest"], "UNTRUSTED")
    home.run("tool", "run", "my-ts", succeeds=False)
    home.run("component", "classify", "my-ts", "PUBLIC")

    home.run("component", "rollback", "my-ts")
    assert standing(home) == (first["digest"], "INTERNAL") and greeting(home) == "One"
    assert home.json("component", "inspect", "my-ts")["origin"]["pinned"] == first["reference"]
    home.run("component", "rollback", "my-ts")
    assert standing(home) == (second["digest"], "PUBLIC")

    publish(bench, reference, "Three", SERVICE.replace("tracker", "board"))
    changes = home.json("component", "update", "my-ts")
    new, dropped = str(changes["newly_asked"]), str(changes["no_longer_asked"])
    assert "board.example" in new and "tracker.example" not in new, changes
    assert "tracker.example" in dropped and "board.example" not in dropped, changes

    # Past a version that nobody classified.
    publish(bench, reference, "One")
    home.run("component", "update", "my-ts")
    home.run("component", "rollback", "my-ts")
    assert standing(home) == (second["digest"], "PUBLIC")
    home.run("component", "block", "my-ts")
    home.run("component", "rollback", "my-ts")
    assert standing(home)[1] == "BLOCKED"


def test_a_running_gateway_follows_an_update_and_a_rollback(bench):
    reference, home = bench.reference("running"), bench.home()
    publish(bench, reference, "One")
    with home.serving():
        home.run("component", "add", reference)
        home.run("component", "classify", "my-ts", "INTERNAL")
        assert greeting(home) == "One"
        publish(bench, reference, "Two")
        home.run("component", "update", "my-ts")
        assert greeting(home) == "One"
        home.run("component", "classify", "my-ts", "INTERNAL")
        assert greeting(home) == "Two"
        home.run("component", "rollback", "my-ts")
        assert home.call("my-ts") == {"greeting": "One, world!", "count": 4}


def test_an_update_keeps_its_name_and_its_signer(bench):
    reference, home, stranger = bench.reference("taken-over"), bench.home(), bench.home()
    first = publish(bench, reference, "One")
    home.run("component", "add", reference)

    bench.author.run("component", "push", bench.projects["plugin"], reference)
    home.refuses(["my-plugin", "my-ts"], "component", "update", "my-ts")
    publish(bench, reference, "Two", "", "--unsigned")
    home.refuses(["--any-signer"], "component", "update", "my-ts")
    second = publish(bench, reference, "Two", author=stranger)
    home.refuses([second["signer"], "--any-signer"], "component", "update", "my-ts")
    assert list(home.added()) == ["my-ts"] and standing(home)[0] == first["digest"]

    home.configure(f'[trusted_keys]\nheir = "{second["signer"]}"\n')
    home.run("component", "update", "my-ts")
    assert standing(home) == (second["digest"], "UNTRUSTED")
    home.run("component", "update", "my-ts", first["reference"], "--any-signer")
    assert standing(home)[0] == first["digest"]


def test_add_keeps_the_signer_too(bench):
    home = bench.home()
    home.run("component", "add", bench.pack("ts"))
    home.refuses([bench.key, "unsigned", "--any-signer"], "component", "add", bench.projects["ts"])
    assert home.json("component", "inspect", "my-ts")["origin"]["signer"] == bench.key
    home.run("component", "add", bench.projects["ts"], "--any-signer")


def test_an_update_shows_a_raised_quota_and_both_versions(bench):
    project, home = shutil.copytree(bench.projects["ts"], bench.folder / "growing"), bench.home()
    home.run("component", "add", project)
    home.run("component", "classify", "my-ts", "INTERNAL")
    manifest = project / "component.toml"
    manifest.write_text("state_mib = 64\n" + manifest.read_text().replace("0.1.0", "0.2.0"))
    said = home.run("component", "update", "my-ts")
    assert all(words in said for words in ["64 MiB of state", "0.1.0", "0.2.0"]), said


def test_a_damaged_component_is_rolled_back(bench):
    reference, home = bench.reference("damaged"), bench.home()
    first = publish(bench, reference, "One")
    home.run("component", "add", reference)
    home.run("component", "classify", "my-ts", "INTERNAL")
    publish(bench, reference, "Two")
    home.run("component", "update", "my-ts")
    (home.path / "components/my-ts/plugin.ts").unlink()
    home.refuses(["damaged"], "component", "inspect", "my-ts")
    home.run("component", "rollback", "my-ts")
    assert standing(home) == (first["digest"], "INTERNAL") and greeting(home) == "One"


def test_too_many_folders_leave_the_working_version(bench):
    home, file = bench.home(), bench.folder / "sprawling.wasm"
    home.run("component", "add", bench.projects["ts"])
    home.run("component", "classify", "my-ts", "INTERNAL")
    # Within the limit of 5,000 only if their folders are not counted.
    files = b"".join(encoded(f"triggerfish:file:{number}/a.ts", b"") for number in range(2600))
    file.write_bytes(with_section(bench.pack("ts").read_bytes(), SIGNATURE, None) + files)
    home.refuses(["too many files"], "component", "update", "my-ts", file)
    assert greeting(home) == "Hello"
