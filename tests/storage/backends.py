"""SeaweedFS as an S3 server, and a home that keeps its data in a given backend."""

import json
import secrets
import signal
from contextlib import suppress

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.config import section
from tests.support.home import Home
from tests.support.postgres import PASSWORD
from tests.support.processes import Server
from tests.support.waiting import free_ports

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


class Seaweed(Server):
    """Checks signatures, because it is given an identity."""

    stop_signal = signal.SIGKILL

    def __init__(self, scratch):
        folder = scratch / "seaweed"
        folder.mkdir()
        key = {"accessKey": SECRETS["KEY_ID"], "secretKey": SECRETS["SECRET_KEY"]}
        identity = {"name": "gateway", "credentials": [key], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ["s3", "master", "volume", "filer"]
        names = [f"{part}.port{kind}" for part in parts for kind in ["", ".grpc"]]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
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
        command = ["weed", "server", "-s3", *flags]
        super().__init__(command, scratch / "seaweed.log", ports["s3.port"], cwd=folder)
        self.client = boto3.client(
            "s3",
            endpoint_url=self.origin,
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

    def storage(self, prefix, origin=None, **changes):
        url = f"{origin or self.origin}/store"
        key = {"access_key_id": "env:KEY_ID", "secret_access_key": "env:SECRET_KEY"}
        return {"component": "s3", "url": url, "prefix": prefix, **key, **changes}

    def contents(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="store")
        return {entry["Key"]: entry["ETag"] for page in pages for entry in page["Contents"]}


class StorageHome(Home):
    timeout = 300

    def __init__(self, folder, storage):
        super().__init__(folder, SECRETS)
        self.configure(section("storage", storage) + SCRIPT)

    def serving_until_killed(self):
        return self.serving(ended_by=signal.SIGKILL)

    def say(self, message):
        assert "Noted." in self.run("chat", "-m", message)

    def remembers(self, *messages):
        shown = self.run("session", "show", "terminal")
        assert all(message in shown for message in messages), shown
        self.run("audit", "verify")

    def is_refused(self, cause):
        error = self.run("chat", "-m", "Hello", succeeds=False)
        assert error.count(cause) == 1 and len(error.splitlines()) == 1, error
