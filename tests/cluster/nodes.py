"""Gateways that share one PostgreSQL table, each with a home of its own."""

import json
import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException

import telegram
import whatsapp
from harness import BINARY, ROOT, Home, eventually, free_port, toml
from outside import Crowd, Desk, Model, Telegram
from servers import PASSWORD, Postgres

PLUGIN = ROOT / "target/guests/wasm32-wasip2/guest/customer_desk.wasm"
TABLE = "clustered"
LEASE_SECONDS = 4
# The owner's ids on WhatsApp. Each has a session of its own.
OWNERS = [f"US.{number}" for number in range(20)]
SECRETS = {
    "PASSWORD": PASSWORD,
    "API_TOKEN": secrets.token_hex(16),
    "TRIGGERFISH_KEY": secrets.token_hex(32),
    **whatsapp.SECRETS,
}
# With posts allowed after outside content, only a session's level stands in their way.
RULES = """
[[rules]]
id = "ask-first"
hook = "PRE_TOOL_CALL"
priority = 1
action = "REQUIRE_APPROVAL"
conditions = [
  { field = "tool", operator = "equals", value = "post_update" },
  { field = "arguments.text", operator = "contains", value = "if approved" },
]

[[rules]]
id = "post-freely"
hook = "PRE_TOOL_CALL"
action = "ALLOW"
conditions = [{ field = "tool", operator = "equals", value = "post_update" }]
"""


class Node(Home):
    def __init__(self, cluster, name):
        own = {"MODEL_KEY": f"model-key-{name}", "BOT_TOKEN": f"{telegram.TOKEN}-{name}"}
        super().__init__(cluster.scratch / name, SECRETS | own)
        self.name, self.port, self.process = name, free_port(), None
        self.sections = cluster.sections()
        self.sections["cluster"] = {"name": name, "lease_seconds": LEASE_SECONDS}
        self.path.mkdir()
        (self.path / "log").touch()
        self.configure()

    def configure(self, **changes):
        """`changes` replace sections of the config, and None drops one."""
        text = f'listen = "127.0.0.1:{self.port}"\n'
        for title, keys in (self.sections | changes).items():
            if keys is not None:
                text += f"[{title}]\n" + "".join(f"{k} = {toml(v)}\n" for k, v in keys.items())
        (self.path / "triggerfish.toml").write_text(text + RULES)

    def start(self):
        with (self.path / "log").open("a") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen([BINARY, "serve"], env=self.env, **pipes)

    def wait_until_healthy(self):
        eventually(lambda: self.process.poll() is not None or self.is_healthy(), self.log)
        assert self.process.poll() is None, self.log()

    def is_healthy(self):
        return self.request("/healthz")[0] == 200

    def stop(self, by=signal.SIGKILL):
        self.process.send_signal(by)
        return self.process.wait()

    def json(self, *arguments):
        return json.loads(self.typing("", *arguments, "--json"))

    def typing(self, text, *arguments):
        options = {"env": self.env, "capture_output": True, "encoding": "utf-8"}
        done = subprocess.run([BINARY, *arguments], input=text, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def members(self):
        return self.json("cluster", "status")["nodes"]

    def request(self, path, body=None, headers=()):
        """The status and the text. The status is None if the connection failed."""
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
                connection.request("POST" if body else "GET", path, body, dict(headers))
                response = connection.getresponse()
                return response.status, response.read().decode()
        except (OSError, HTTPException) as error:
            return None, str(error)

    def ask(self, session, text):
        """A turn through the OpenAI API."""
        body = json.dumps({"user": session, "messages": [{"role": "user", "content": text}]})
        token = {"Authorization": f"Bearer {SECRETS['API_TOKEN']}"}
        status, answer = self.request("/v1/chat/completions", body, token)
        assert status == 200, (self.name, status, answer)
        return json.loads(answer)["choices"][0]["message"]["content"]


class Cluster:
    """Three nodes and all that they speak to, for the length of a `with`."""

    def __init__(self, scratch):
        self.scratch, self.nodes, self.owners = scratch, [], iter(OWNERS)

    def __enter__(self):
        with ExitStack() as running:
            self.postgres = running.enter_context(Postgres(self.scratch, requires_tls=False))
            self.model, self.desk, self.crowd, self.telegram = (
                running.enter_context(server()) for server in (Model, Desk, Crowd, Telegram)
            )
            running.push(self.stop)
            self.set_up()
            self.running = running.pop_all()
        return self

    def __exit__(self, *error):
        self.running.__exit__(*error)

    def stop(self, failure, *_):
        for node in self.nodes:
            if node.process:
                node.stop()
            if failure:
                print(f"\n--- {node.name}", *node.log().splitlines()[-25:], sep="\n")

    def storage(self, port=None):
        url = f"postgres://gateway@127.0.0.1:{port or self.postgres.port}/postgres"
        return {"component": "postgres", "url": url, "password": "env:PASSWORD", "table": TABLE}

    def sections(self):
        level = {"classification": "CONFIDENTIAL"}
        model = {"component": "openai", "model": "any", "base_url": self.model.url}
        people = {"owners": OWNERS, "strangers": "PUBLIC", "stranger_rate": 100_000}
        return {
            "storage": self.storage(),
            "providers.main": model | {"api_key": "env:MODEL_KEY"},
            "channels.whatsapp": self.crowd.settings() | people | level,
            "channels.telegram": self.telegram.settings() | {"owners": [self.telegram.sender]},
            "channels.api": {"component": "openai-api", "token": "env:API_TOKEN"} | level,
            "plugins.customer-desk": {
                "crm_url": f"{self.desk.url}/crm",
                "board_url": f"{self.desk.url}/board",
                "services.board.yields": "PUBLIC",
            },
            "notifications": {"channel": "telegram"},
        }

    def set_up(self):
        """Only the first node's home is given the plugin."""
        self.nodes = [Node(self, name) for name in "abc"]
        first = self.nodes[0]
        plugin = shutil.copytree(ROOT / "guests/examples/customer-desk", self.scratch / "desk")
        shutil.copy(PLUGIN, plugin)
        first.configure(**{"plugins.customer-desk": None})
        first.run("component", "add", plugin)
        first.configure()
        first.start()
        first.wait_until_healthy()
        for node in self.nodes[1:]:
            node.start()
        first.run("component", "classify", "customer-desk", "CONFIDENTIAL")
        # So that there is somewhere to send the owner's notifications.
        self.telegram.say("Hello")
        self.telegram.reply("Heard Hello")
        for node in self.nodes:
            node.wait_until_healthy()

    def others(self, node):
        return [other for other in self.nodes if other is not node]

    def holder(self, lease, asking=None, other_than=None):
        """Waits until a node has `lease`."""
        asking = asking or self.nodes[0]

        def look():
            names = [member["name"] for member in asking.members() if lease in member["leases"]]
            assert len(names) <= 1, f"{names} all hold {lease}"
            return [node for node in self.others(other_than) if node.name in names]

        return eventually(look, asking.members)[0]

    def wait_for_members(self, nodes):
        def names():
            return sorted(member["name"] for member in nodes[0].members())

        eventually(lambda: names() == sorted(node.name for node in nodes), names)
