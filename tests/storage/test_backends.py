"""A gateway's data in PostgreSQL, SeaweedFS and SQLite. `runtime install` builds the last."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.certificates import certificate
from tests.support.config import as_options
from tests.support.customer_desk import customer_desk

pytestmark = pytest.mark.peer


def as_arguments(storage):
    settings = {key: value for key, value in storage.items() if key != "component"}
    return [storage["component"], *as_options(settings)]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_mistakes_are_named_and_change_nothing(new_home, postgres, s3, scratch):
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
        new_home(storage).is_refused(cause)
    assert (postgres.contents(), s3.contents()) == before


def test_foreign_files_are_left_untouched(new_home):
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
        home = new_home({"component": component})
        path = home.path / file
        path.parent.mkdir(parents=True)
        make(path)
        before = files_in(path.parent)
        home.is_refused(cause)
        assert files_in(path.parent) == before


def test_a_conversation_moves_through_every_backend(new_home, postgres, s3):
    home, said = new_home({"component": "redb"}), ["Said on redb"]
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


def test_each_backend_outlives_a_killed_gateway(new_home, postgres, s3):
    files = [{"component": "redb"}, {"component": "sqlite"}]
    for storage in [*files, postgres.storage("killed"), s3.storage("killed")]:
        home = new_home(storage)
        with home.serving_until_killed():
            home.say("Before the kill")
        home.say("After the kill")
        home.remembers("Before the kill", "After the kill")


def test_a_server_that_stops_mid_turn_fails_only_that_turn(new_home, postgres, s3):
    for server in [postgres, s3]:
        home = new_home(server.storage("outage"))
        with customer_desk() as desk:
            desk.install(home, "PUBLIC")
            posts = desk.posts
            with home.serving_until_killed():
                desk.on_post = lambda text, server=server: server.stop()
                error = home.run("chat", "-m", "Announce it", succeeds=False)
                assert "storage failed" in error, error
                assert posts == ["first"]

                server.start()
                desk.on_post = lambda text: None
                assert "Posted." in home.run("chat", "-m", "Announce it again")
                assert posts == ["first", "first", "second"]
                home.run("audit", "verify")


def test_postgres_may_restart_between_turns(new_home, postgres):
    home = new_home(postgres.storage("idle"))
    with home.serving_until_killed():
        home.say("Before the restart")
        postgres.stop()
        postgres.start()
        home.say("After the restart")
        home.remembers("Before the restart", "After the restart")


def test_two_gateways_cannot_fork_the_chain(new_home, postgres):
    homes = [new_home(postgres.storage("shared")) for _ in range(2)]
    homes[0].say("The first")

    def talk(home):
        chat = ["chat", "--session", home.path.name, "-m", "Hello"]
        return [home.run(*chat, succeeds=None) for _ in range(40)]

    with (
        homes[0].serving_until_killed(),
        homes[1].serving_until_killed(),
        ThreadPoolExecutor() as pool,
    ):
        turns = [turn for turns in pool.map(talk, homes) for turn in turns]
    failed = [turn for turn in turns if "Noted." not in turn]
    assert 0 < len(failed) < len(turns), "the gateways did not contend, or neither won"
    assert all("another gateway" in turn or "storage failed" in turn for turn in failed), failed
    for home in homes:
        home.say("Alone again")
        home.run("audit", "verify")


def test_each_backend_conforms(new_home, postgres, s3):
    table = 'a "quoted"; Name'
    for storage in [{"component": "sqlite"}, postgres.storage(table), s3.storage("a/b")]:
        new_home({}).run("component", "test", *as_arguments(storage))
