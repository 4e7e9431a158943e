#!/usr/bin/env python3
"""Keeps a gateway's data in PostgreSQL, SeaweedFS and SQLite, through the built binary.

Usage: tests/real-storage.py [BINARY]. It needs PostgreSQL's programs, `weed` and `openssl` on
the PATH, boto3, and the SQLite component that `triggerfish runtime install` builds. Every server
is started here, on a loopback port.
"""

import json
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from servers import PASSWORD, Postgres, Process, certificate, free_ports

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "target/debug/triggerfish"
PLUGIN = ROOT / "target/guests/wasm32-wasip2/guest/customer_desk.wasm"
SECRETS = {
    "PASSWORD": PASSWORD,
    "KEY_ID": secrets.token_hex(10).upper(),
    "SECRET_KEY": f"a/b+{secrets.token_hex(16)}",
    "WRONG": secrets.token_hex(16),
    "TRIGGERFISH_KEY": secrets.token_hex(32),
}
SCRIPT = """
[providers.scripted]
script = [
  { when = "Announce", steps = [
    { call = "post_update", arguments = { text = "first" } },
    { call = "post_update", arguments = { text = "second" } },
    { say = "Posted." },
  ] },
  { steps = [{ say = "Noted." }] },
]
"""


class Seaweed(Process):
    """Checks signatures, because it is given an identity."""

    def __init__(self):
        folder = scratch / "seaweed"
        folder.mkdir()
        key = {"accessKey": SECRETS["KEY_ID"], "secretKey": SECRETS["SECRET_KEY"]}
        identity = {"name": "gateway", "credentials": [key], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ["s3", "master", "volume", "filer"]
        names = [f"{part}.port{kind}" for part in parts for kind in ["", ".grpc"]]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.port = ports["s3.port"]
        settings = {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.localSocket": folder / "filer.sock",
            "s3.localSocket": folder / "s3.sock",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        flags = [f"-{name}={value}" for name, value in (settings | ports).items()]
        super().__init__(scratch / "seaweed.log", ["weed", "server", "-s3", *flags], cwd=folder)
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            region_name="us-east-1",
            aws_access_key_id=SECRETS["KEY_ID"],
            aws_secret_access_key=SECRETS["SECRET_KEY"],
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def is_ready(self):
        with suppress(BotoCoreError, ClientError):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="store")
            return self.client.put_object(Bucket="store", Key="ready", Body=b"ready")
        return False

    def storage(self, prefix, port=None, **changes):
        url = f"http://127.0.0.1:{port or self.port}/store"
        key = {"access_key_id": "env:KEY_ID", "secret_access_key": "env:SECRET_KEY"}
        return {"component": "s3", "url": url, "prefix": prefix, **key, **changes}

    def contents(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="store")
        return {entry["Key"]: entry["ETag"] for page in pages for entry in page["Contents"]}


class Serving(Process):
    def __init__(self, home):
        log = home.path.with_suffix(".log")
        super().__init__(log, [BINARY, "serve"], env=home.env, stdin=subprocess.PIPE)

    def is_ready(self):
        return "Serving" in self.log.read_text()


class Handler(BaseHTTPRequestHandler):
    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, body=b"", etag=None):
        self.send_response(status)
        if etag:
            self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Board(Handler):
    """Where the model's posts go. `server.hook` runs before each is answered."""

    def do_POST(self):
        self.server.hook(json.loads(self.body())["text"])
        self.answer(200, b'{"id": 1}')


class Proxy(Handler):
    """Stands before S3. `server.hook` is given each request, and may pass it on."""

    def do_GET(self):
        self.content = self.body()
        self.server.hook(self)

    do_PUT = do_DELETE = do_GET

    def ask(self, s3):
        with closing(HTTPConnection("127.0.0.1", s3.port)) as upstream:
            upstream.request(self.command, self.path, self.content, dict(self.headers))
            response = upstream.getresponse()
            return response.status, response.read(), response.getheader("ETag")


@contextmanager
def listening(handler, hook):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(64)
        server.hook = hook
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class Home:
    def __init__(self, storage):
        self.path = Path(tempfile.mkdtemp(prefix="home-", dir=scratch))
        self.env = os.environ | SECRETS | {"TRIGGERFISH_HOME": str(self.path)}
        section = "".join(f"{key} = {json.dumps(value)}\n" for key, value in storage.items())
        (self.path / "triggerfish.toml").write_text(f"[storage]\n{section}{SCRIPT}")

    def run(self, *arguments, succeeds=True):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        command = [BINARY, *arguments]
        done = subprocess.run(command, input="", env=self.env, check=False, timeout=300, **pipes)
        assert succeeds in (None, done.returncode == 0), done.stdout
        assert not any(secret in done.stdout for secret in SECRETS.values()), "a secret leaked"
        return done.stdout

    def say(self, message):
        assert "Noted." in self.run("chat", "-m", message)

    def remembers(self, *messages):
        shown = self.run("session", "show", "terminal")
        assert all(message in shown for message in messages), shown
        self.run("audit", "verify")

    def is_refused(self, cause):
        error = self.run("chat", "-m", "Hello", succeeds=False)
        assert error.count(cause) == 1 and len(error.splitlines()) == 1, error

    def add_board(self, port):
        plugin = shutil.copytree(ROOT / "guests/examples/customer-desk", self.path / "plugin")
        shutil.copy(PLUGIN, plugin)
        self.run("component", "add", plugin)
        url = f"http://127.0.0.1:{port}"
        with (self.path / "triggerfish.toml").open("a") as config:
            config.write(f'[plugins.customer-desk]\ncrm_url = "{url}/crm"\nboard_url = "{url}/b"\n')
        self.run("component", "classify", "customer-desk", "PUBLIC")


def as_arguments(storage):
    settings = [f"--set={key}={value}" for key, value in storage.items() if key != "component"]
    return [storage["component"], *settings]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def mistakes_are_named_and_change_nothing(postgres, s3):
    postgres.sql("CREATE TABLE orders (key text PRIMARY KEY, value text)")
    postgres.sql("INSERT INTO orders VALUES ('1', 'a kettle')")
    s3.client.put_object(Bucket="store", Key="photos/cat.jpg", Body=b"a cat")
    stranger = certificate(scratch / "stranger")
    before = postgres.contents(), s3.contents()
    for storage, cause in [
        (postgres.storage("new", password="env:WRONG"), "Check `password`"),
        (postgres.storage("new", ca_file=str(stranger)), "ca_file"),
        (postgres.storage("new", url=postgres.url("sslmode=disable")), "`sslmode`"),
        (postgres.storage("new", url=postgres.url("sslmod=require")), "`sslmod`"),
        (postgres.storage("orders"), "another program's"),
        (s3.storage("new", secret_access_key="env:WRONG"), "`secret_access_key`"),
        (s3.storage("new", access_key_id="env:WRONG"), "`access_key_id`"),
        (s3.storage("photos"), "cat.jpg"),
    ]:
        Home(storage).is_refused(cause)
    assert (postgres.contents(), s3.contents()) == before


def foreign_files_are_left_untouched(*_):
    def database(schema):
        def make(path):
            with closing(sqlite3.connect(path)) as made:
                made.executescript(f"PRAGMA journal_mode = WAL; CREATE TABLE {schema};")

        return make

    def letter(path):
        path.write_text("Dear diary. " * 1000)

    for component, file, make, cause in [
        ("sqlite", "data/triggerfish.db", database("orders (item)"), "table orders"),
        ("sqlite", "data/triggerfish.db", database("kv (name, age)"), "kv(name"),
        ("sqlite", "data/triggerfish.db", letter, "not a SQLite database"),
        ("redb", "storage/redb/triggerfish.redb", letter, "not a redb database"),
    ]:
        home = Home({"component": component})
        path = home.path / file
        path.parent.mkdir(parents=True)
        make(path)
        before = files_in(path.parent)
        home.is_refused(cause)
        assert files_in(path.parent) == before


def a_conversation_moves_through_every_backend(postgres, s3):
    home, said = Home({"component": "redb"}), ["Said on redb"]
    home.say(said[0])
    for source, destination in [
        (lambda: files_in(home.path / "storage"), postgres.storage("moved")),
        (postgres.contents, s3.storage("moved")),
        (s3.contents, {"component": "sqlite"}),
    ]:
        before = source()
        home.run("storage", "migrate", "--to", *as_arguments(destination))
        assert source() == before, "the source changed"
        said.append(f"Said on {destination['component']}")
        home.say(said[-1])
        home.remembers(*said)
    with closing(sqlite3.connect(home.path / "data/triggerfish.db")) as database:
        assert database.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
        assert database.execute("SELECT key, value FROM kv").fetchall()


def each_backend_outlives_a_killed_gateway(postgres, s3):
    files = [{"component": "redb"}, {"component": "sqlite"}]
    for storage in [*files, postgres.storage("killed"), s3.storage("killed")]:
        home = Home(storage)
        with Serving(home):
            home.say("Before the kill")
        home.say("After the kill")
        home.remembers("Before the kill", "After the kill")


def a_server_that_stops_mid_turn_fails_only_that_turn(postgres, s3):
    def stop_on_post(server, posts, text):
        posts.append(text)
        server.stop()

    for server in [postgres, s3]:
        home, posts = Home(server.storage("outage")), []
        with listening(Board, posts.append) as board:
            home.add_board(board.server_port)
            with Serving(home):
                board.hook = partial(stop_on_post, server, posts)
                error = home.run("chat", "-m", "Announce it", succeeds=False)
                assert "storage failed" in error, error
                assert posts == ["first"]

                server.start()
                board.hook = posts.append
                assert "Posted." in home.run("chat", "-m", "Announce it again")
                assert posts == ["first", "first", "second"]
                home.run("audit", "verify")


def postgres_may_restart_between_turns(postgres, _):
    home = Home(postgres.storage("idle"))
    with Serving(home):
        home.say("Before the restart")
        postgres.stop()
        postgres.start()
        home.say("After the restart")
        home.remembers("Before the restart", "After the restart")


def two_gateways_cannot_fork_the_chain(postgres, _):
    homes = [Home(postgres.storage("shared")) for _ in range(2)]
    homes[0].say("The first")

    def talk(home):
        chat = ["chat", "--session", home.path.name, "-m", "Hello"]
        return [home.run(*chat, succeeds=None) for _ in range(40)]

    with Serving(homes[0]), Serving(homes[1]), ThreadPoolExecutor() as pool:
        turns = [turn for turns in pool.map(talk, homes) for turn in turns]
    failed = [turn for turn in turns if "Noted." not in turn]
    assert 0 < len(failed) < len(turns), "the gateways did not contend, or neither won"
    assert all("another gateway" in turn or "storage failed" in turn for turn in failed), failed
    for home in homes:
        home.say("Alone again")
        home.run("audit", "verify")


def s3_commits_outlast_lost_answers_and_slow_downs(_, s3):
    seen = set()

    def unreliable(request):
        identity = (request.path, request.content)
        if request.command != "PUT" or identity in seen:
            request.answer(*request.ask(s3))
        elif request.path.endswith("/journal"):
            request.ask(s3)
        else:
            request.answer(503, b"<Error><Code>SlowDown</Code></Error>")
        seen.add(identity)

    with listening(Proxy, unreliable) as proxy:
        home = Home(s3.storage("unreliable", proxy.server_port))
        home.say("Said once")
        assert home.run("session", "show", "terminal").count("Said once") == 1
        home.run("audit", "verify")


def an_s3_commit_that_was_cut_short_is_whole(_, s3):
    def faithful(request):
        request.answer(*request.ask(s3))

    def refuses_records(request):
        if request.command == "PUT" and "/records/" in request.path:
            request.answer(403)
        else:
            faithful(request)

    with listening(Proxy, faithful) as proxy:
        home = Home(s3.storage("cut", proxy.server_port))
        with Serving(home):
            home.say("Before the cut")
            proxy.hook = refuses_records
            home.run("chat", "-m", "During the cut", succeeds=False)
        proxy.hook = faithful
        home.run("audit", "verify")
        home.say("After the cut")
        home.remembers("Before the cut", "After the cut")


def an_s3_server_that_ignores_conditions_is_refused(_, s3):
    def careless(request):
        status, body, etag = request.ask(s3)
        request.answer(200 if status == 412 else status, body, etag)

    before = s3.contents()
    with listening(Proxy, careless) as proxy:
        Home(s3.storage("careless", proxy.server_port)).is_refused("If-Match")
    assert s3.contents() == before


def each_backend_conforms(postgres, s3):
    table = 'a "quoted"; Name'
    for storage in [{"component": "sqlite"}, postgres.storage(table), s3.storage("a/b")]:
        Home({}).run("component", "test", *as_arguments(storage))


CHECKS = [
    mistakes_are_named_and_change_nothing,
    foreign_files_are_left_untouched,
    a_conversation_moves_through_every_backend,
    each_backend_outlives_a_killed_gateway,
    a_server_that_stops_mid_turn_fails_only_that_turn,
    postgres_may_restart_between_turns,
    two_gateways_cannot_fork_the_chain,
    s3_commits_outlast_lost_answers_and_slow_downs,
    an_s3_commit_that_was_cut_short_is_whole,
    an_s3_server_that_ignores_conditions_is_refused,
    each_backend_conforms,
]

with tempfile.TemporaryDirectory() as temporary:
    scratch = Path(temporary)
    os.environ.update(TRIGGERFISH_KEYCHAIN="off")
    os.environ.setdefault("TRIGGERFISH_CACHE", str(scratch / "cache"))
    with Postgres(scratch) as postgres_server, Seaweed() as s3_server:
        for check in CHECKS:
            started = time.monotonic()
            print(check.__name__.replace("_", " "), end=" ... ", flush=True)
            check(postgres_server, s3_server)
            print(f"ok, {time.monotonic() - started:.0f} s")
