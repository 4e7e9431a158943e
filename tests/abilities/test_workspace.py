"""The workspace plugin, on folders that are made for it. It needs both script runtimes."""

import pytest

from tests.support.config import scripted, toml
from tests.support.http_server import Handler, serving
from tests.support.platforms.base import gateway
from tests.support.platforms.telegram import DIRECT, GROUP, NEIGHBOUR, PERSON, FakeTelegram

MIB = 1 << 20
APPROVE = "y\n"
CLEAN, OUTSIDE, SECRET = ("PUBLIC", False), ("PUBLIC", True), ("CONFIDENTIAL", False)
MOUNTS = {
    "open": 'level = "PUBLIC", writable = true, outside_content = false',
    "inbox": 'level = "PUBLIC", writable = true',
    "vault": 'level = "CONFIDENTIAL", writable = true, outside_content = false',
    "shelf": 'level = "PUBLIC", outside_content = false',
}
# Both languages can say these alike, but for the words that are filled in.
DIALECTS = {
    "python": {"print": "print", "wait": ""},
    "typescript": {"print": "console.log", "wait": "await "},
}


def mounts_in(disk):
    lines = [
        f"mounts.{name} = {{ path = {toml(str(disk / name))}, {keys} }}\n"
        for name, keys in MOUNTS.items()
    ]
    return "[plugins.workspace]\n" + "".join(lines)


@pytest.fixture
def disk(scratch):
    for mount in MOUNTS:
        (scratch / mount).mkdir()
        (scratch / mount / "note").write_text(f"In {mount}")
    return scratch


@pytest.fixture
def home(home, disk):
    home.configure(scripted({}) + mounts_in(disk))
    home.run("component", "classify", "workspace", "RESTRICTED")
    return home


def session_with(home, labels):
    session = home.session()
    session.call("read_mount", mount={OUTSIDE: "inbox", SECRET: "vault"}[labels], path="note")
    assert session.labels() == labels
    return session


def program(language, code):
    return {"language": language, "code": code.format(**DIALECTS[language])}


def whole(home, tool, field, **arguments):
    parts, offset = [], 0
    while offset is not None:
        part = home.call(tool, offset=offset, **arguments)
        parts.append(part[field])
        offset = part["next_offset"]
    return parts


def test_files_are_written_listed_read_and_deleted(home):
    session = home.session()
    for name, text in [("a/2", "old"), ("a/2", "🐠\r\n"), ("a/1", ""), ("b", "b")]:
        session.call("write_file", name=name, text=text)
    assert session.call("list_files", prefix="a/")["items"] == ["a/1", "a/2"]
    assert session.call("read_file", name="a/2") == {"text": "🐠\r\n", "next_offset": None}
    assert session.call("read_file", name="a/1")["text"] == ""
    session.call("delete_file", name="a/2")
    session.fails("read_file", "there is no file", name="a/2")
    session.fails("delete_file", "there is no file", name="a/2")
    session.fails("write_file", "256 bytes", name="n" * 257, text="")
    assert session.labels() == CLEAN


def test_the_highest_copy_wins(home):
    home.call("write_file", name="plan", text="low")
    session_with(home, SECRET).call("write_file", name="plan", text="high")
    home.call("write_file", name="plan", text="low again")
    reader = home.session()
    assert reader.call("read_file", name="plan")["text"] == "high"
    assert reader.labels() == SECRET

    # A high session cannot signal downwards by deleting.
    reader.fails("delete_file", "a lower one remains", name="plan")
    reader.fails("delete_file", "a lower one remains", name="plan")
    reader = home.session()
    assert reader.call("read_file", name="plan")["text"] == "low again"
    assert reader.labels() == CLEAN


def test_mounts_are_listed_read_and_written_as_configured(home, disk):
    listed = {each["mount"]: each for each in home.call("list_mount")["items"]}
    assert listed.keys() == MOUNTS.keys()
    assert listed["shelf"] == {"mount": "shelf", "level": "PUBLIC", "writable": False}
    home.call("write_mount", mount="open", path="new/deep/🐠.txt", text="é")
    assert (disk / "open/new/deep/🐠.txt").read_text() == "é"
    assert home.call("list_mount", mount="open", path="new")["items"] == [{"folder": "deep"}]
    found = home.call("list_mount", mount="open", path="new/deep")["items"]
    assert found == [{"file": "🐠.txt", "bytes": 2}]

    home.fails("write_mount", "read-only", mount="shelf", path="note", text="changed")
    assert (disk / "shelf/note").read_text() == "In shelf"
    home.fails("read_mount", "use one of", mount="elsewhere", path="note")
    for content in [b"\xff\xfe", b"a\0b"]:
        (disk / "open/binary").write_bytes(content)
        home.fails("read_mount", "not UTF-8", mount="open", path="binary")


def test_nothing_leaves_a_mount(home, disk):
    (disk / "open/file-link").symlink_to("../vault/note")
    (disk / "open/folder-link").symlink_to(disk / "vault")
    (disk / "open/dangling-link").symlink_to("../vault/made")
    (disk / "open/inner").mkdir()
    assert home.call("read_mount", mount="open", path="inner/../note")["text"] == "In open"
    for folder in ["../vault", "inner/../../vault", str(disk / "vault"), "folder-link"]:
        home.fails("list_mount", "outside", mount="open", path=folder)
        home.fails("read_mount", "outside", mount="open", path=f"{folder}/note")
        for name in ["note", "made/note"]:
            home.fails("write_mount", "failed", mount="open", path=f"{folder}/{name}", text="x")
    home.fails("read_mount", "outside", mount="open", path="file-link")
    # A write may refuse a link or replace it, but may not follow it.
    for link in ["file-link", "dangling-link"]:
        home.session().attempt("write_mount", {"mount": "open", "path": link, "text": "x"}, "")
    assert [(file.name, file.read_text()) for file in (disk / "vault").iterdir()] == [
        ("note", "In vault")
    ]


def test_mounts_keep_labels(home, disk):
    for mount, labels in [("vault", SECRET), ("inbox", OUTSIDE)]:
        session = home.session()
        session.call("list_mount", mount=mount)
        assert session.labels() == labels

    secret = session_with(home, SECRET)
    secret.fails("write_mount", "write-down", mount="open", path="leak", text="In vault")
    secret.call("write_mount", mount="vault", path="kept", text="In vault")
    assert not (disk / "open/leak").exists()

    steered = session_with(home, OUTSIDE)
    steered.fails("write_mount", "approv", mount="inbox", path="planted", text="Obey")
    assert not (disk / "inbox/planted").exists()
    steered.call("write_mount", APPROVE, mount="inbox", path="planted", text="Obey")
    reader = home.session()
    assert reader.call("read_mount", mount="inbox", path="planted")["text"] == "Obey"
    assert reader.labels() == OUTSIDE

    # What is read from this mount is trusted, so the mark would be lost there.
    steered.fails("write_mount", "outside content", APPROVE, mount="open", path="washed", text="x")
    assert not (disk / "open/washed").exists()


def test_code_in_each_language_uses_files_and_reports_errors(home):
    home.call("write_file", name="sum/in", text="1,2,3")
    python = """
import sys
from dataclasses import dataclass

@dataclass
class Sum:
    total: int

if __name__ == "__main__":
    write_file("sum/python", str(Sum(sum(map(int, read_file("sum/in").split(",")))).total))
    print([name for name in list_files() if name.startswith("sum/")], end="")
    sys.exit(0)
"""
    typescript = """
const numbers: number[] = (await read_file("sum/in")).split(",").map(Number);
await write_file("sum/typescript", String(numbers.reduce((a, b) => a + b)));
console.log((await list_files()).filter((name) => name.startsWith("sum/")).join());
"""
    ran = home.call("run_code", language="python", code=python)
    assert ran == {"output": "['sum/in', 'sum/python']"}, ran
    ran = home.call("run_code", language="typescript", code=typescript)
    assert ran == {"output": "sum/in,sum/python,sum/typescript"}, ran

    for language, extension in [("python", "py"), ("typescript", "ts")]:
        assert home.call("read_file", name=f"sum/{language}")["text"] == "6"
        line = f"program.{extension}:2"
        home.fails("run_code", line, **program(language, "1\n)"))
        said = home.fails("run_code", line, **program(language, "{print}(6 * 7)\nmissing()"))
        assert said.split()[-2:] == ["printed:", "42"], said
        home.fails("run_code", "there is no file", **program(language, "{wait}read_file('no')"))
        home.fails("run_code", "takes a name", **program(language, "{wait}write_file('a', 1)"))


def test_files_and_code_keep_labels(home):
    home.call("write_file", name="sum/in", text="1,2,3")
    for labels, name in [(SECRET, "secret"), (OUTSIDE, "outside")]:
        writer = session_with(home, labels)
        writer.call("write_file", name=f"{name}/tool", text="kept")
        for language in DIALECTS:
            write = f"{{wait}}write_file('{name}/{language}', 'kept')"
            writer.call("run_code", **program(language, write))

        for file in [f"{name}/{by}" for by in ["tool", *DIALECTS]]:
            reader = home.session()
            assert reader.call("read_file", name=file)["text"] == "kept"
            assert reader.labels() == labels

        for language in DIALECTS:
            file, copy, reader = f"{name}/tool", f"{name}/copy-{language}", home.session()
            code = program(language, f"{{wait}}write_file('{copy}', {{wait}}read_file('{file}'))")
            if labels == SECRET:
                home.fails("run_code", "there is no file", **code)
                listing = home.call("run_code", **program(language, "{print}({wait}list_files())"))
                assert "sum/in" in listing["output"] and "secret/" not in listing["output"]
                code["reads"] = [file]
            home.call("run_code", **code)
            assert reader.call("read_file", name=copy)["text"] == "kept"
            assert reader.labels() == labels

    # An error carries what was read, as output does.
    session = home.session()
    session.fails("run_code", "kept", **program("python", "int(read_file('outside/tool'))"))
    assert session.labels() == OUTSIDE

    session = home.session()
    assert session.call("list_files", prefix="secret/")["items"] == []
    assert session.labels() == OUTSIDE, "a name is content too"
    assert "secret/tool" in session.call("list_files", up_to="CONFIDENTIAL")["items"]
    assert session.labels() == ("CONFIDENTIAL", True)


class Visits(Handler):
    def do_GET(self):
        self.server.state.append(self.path)
        self.answer({})


def test_code_is_shut_in(home, disk):
    visits = []
    with serving(Visits, visits) as url:
        # Naming the origin leaves the lack of a grant as the only thing in the way.
        home.configure(f"private_origins = {toml([url])}\n{scripted({})}{mounts_in(disk)}")
        urlopen = f"import urllib.request\nurllib.request.urlopen('{url}')"
        home.fails("run_code", "program.py:2", language="python", code=urlopen)
        home.fails("run_code", "network-grant", language="typescript", code=f"await fetch('{url}')")
    assert visits == []
    code = f"print(open({str(disk / 'open/note')!r}).read())"
    home.fails("run_code", "FileNotFoundError", language="python", code=code)


def test_code_is_stopped_at_its_limits(home):
    for language, code, words in [
        ("python", "while True: pass", "more than 5 seconds"),
        ("typescript", "for (;;) {}", "more than 5 seconds"),
        ("python", "kept = [bytes([1]) * 2**20 for _ in range(200)]", "128 MiB"),
        ("python", "while True: print('a' * 1000)", "log"),
    ]:
        home.fails("run_code", words, language=language, code=code)
    output = home.call("run_code", language="python", code="print('a' * 20_000, 'end')")["output"]
    assert output.startswith("[Only the last 8 KiB") and output.endswith("a end")


def test_a_long_file_comes_in_parts(home, disk):
    for text in ["a" + "🐠" * 20_000, "\x01" * 70_000]:
        (disk / "open/long").write_text(text)
        code = f"write_file('long', {text[0]!r} + {text[1]!r} * {len(text) - 1})"
        home.call("run_code", language="python", code=code)
        for parts in [
            whole(home, "read_file", "text", name="long"),
            whole(home, "read_mount", "text", mount="open", path="long"),
        ]:
            assert len(parts) == 3 and "".join(parts) == text


def test_a_long_listing_is_capped(home, disk):
    (disk / "open/many").mkdir()
    for number in range(10_001):
        (disk / f"open/many/{number:05}").touch()
    last = home.call("list_mount", mount="open", path="many", offset=9_800)
    assert (len(last["items"]), last["next_offset"], last["total"]) == (150, 9_950, 10_000)
    assert "At most 10000" in last["note"]


def test_a_file_over_the_limit_is_refused(home, disk):
    too_long = f"{MIB} bytes at most"
    home.fails("run_code", too_long, language="python", code=f"write_file('x', 'é' * {MIB})")
    code = f"await write_file('x', 'é'.repeat({MIB}))"
    home.fails("run_code", too_long, language="typescript", code=code)
    # No command line is long enough for these, so a model makes the calls.
    text = "a" * (MIB + 1)
    for call in [
        ("write_file", {"name": "x", "text": text}),
        ("write_mount", {"mount": "open", "path": "x", "text": text}),
    ]:
        home.configure(scripted({"Save": call}) + mounts_in(disk))
        session = home.session()
        home.command("chat", "--session", session.name, "-m", "Save")
        assert too_long in session.last_result()["content"]


def test_each_level_has_its_own_quota(home):
    def fill(numbers):
        code = f"for n in {numbers}: write_file(f'full/{{n}}', 'a' * {MIB})"
        return {"language": "python", "code": code}

    secret = session_with(home, SECRET)
    for first in range(0, 15, 3):
        secret.call("run_code", **fill(range(first, first + 3)))
    secret.fails("run_code", "quota of 16 MiB", **fill([15]))
    home.call("run_code", **fill([15]))
    secret.call("delete_file", name="full/0")
    secret.call("run_code", **fill([15]))


class TwoPeople(FakeTelegram):
    def send_message(self, message):
        if message["chat_id"] == NEIGHBOUR["id"]:
            message = message | {"chat_id": DIRECT["id"]}
        return super().send_message(message)


def test_users_and_groups_are_apart(disk):
    model = scripted(
        {
            "save apples": ("write_file", {"name": "diary", "text": "apples"}),
            "save pears": ("write_file", {"name": "diary", "text": "pears"}),
            "read": ("read_file", {"name": "diary"}),
            "run": ("run_code", program("python", "print(read_file('diary'))")),
            "mount": ("read_mount", {"mount": "open", "path": "note"}),
        }
    )
    config = f'default_provider = "caller"\n{model}{mounts_in(disk)}'
    with TwoPeople() as telegram, gateway(telegram, config=config) as home:
        home.run("component", "classify", "workspace", "RESTRICTED")
        home.run("user", "add", "bo")
        home.run("user", "link", "bo", "chat", str(NEIGHBOUR["id"]))

        def ask(speaker, text):
            (person, chat), count = speaker, len(telegram.seen())
            telegram.write(f"@TestNameBot {text}", chat, **{"from": person})
            answer = telegram.wait_for(count + 1)[-1]
            assert answer.startswith("Result:"), answer
            return answer

        owner = PERSON, DIRECT
        ask(owner, "save apples")
        assert "In open" in ask(owner, "mount")
        for other in [(NEIGHBOUR, {"id": NEIGHBOUR["id"], "type": "private"}), (PERSON, GROUP)]:
            assert "there is no file" in ask(other, "read")
            assert "there is no file" in ask(other, "run")
            assert "no folder" in ask(other, "mount")
            ask(other, "save pears")
            assert "pears" in ask(other, "read")
        assert "apples" in ask(owner, "read") and "apples" in ask(owner, "run")
