"""What the test platforms share: the interface that `component test --platform` drives, and a
gateway to run against one.
"""

import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TRIGGERFISH_BINARY", ROOT / "target/debug/triggerfish"))


class Platform:
    """A chat platform with one person on it. It runs for the length of a `with`."""

    # A bundled component's name, or a folder.
    component = ""
    # The id that the adapter must report for the person, or None if the adapter makes one up.
    sender = None
    # Which of these it can act out:
    #   group, attachment, forward    the options of `say`
    #   rate-limit, markup, drop      the kinds of `fault`
    #   redeliver                     it offers a message again until it is acknowledged
    #   notify                        the person can be sent what answers no message
    can = ()
    # The variables that the `env:` settings name.
    secrets = {}  # noqa: RUF012
    # The adapter's own URL, if it has a route. Set before the first `say`.
    route = None

    def __init__(self):
        # Each message as the person would read it, with the markup applied.
        self.messages = []
        # Each thing sent that would have pinged someone, fetched a link or broken a rule.
        self.violations = []

    def settings(self):
        """The adapter's settings, with an explicit loopback address for everything it dials."""
        raise NotImplementedError

    def say(self, text, group=False, addressed=True, attachment=False, forward=False):
        """The person writes. It returns without waiting for an answer."""
        raise NotImplementedError

    def fault(self, kind):
        """`rate-limit`: the next message passes, and the one after it is told to wait, once.
        `markup`: the next message with markup is rejected. `drop`: open connections are cut.
        """
        raise NotImplementedError

    def seen(self):
        """All that the person has been sent so far."""
        return list(self.messages)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def eventually(look, describe=str, patience=120):
    deadline = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting: {describe()}"
        time.sleep(0.05)
    return found


class Handler(BaseHTTPRequestHandler):
    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, value, status=200, headers=()):
        body = json.dumps(value).encode()
        self.send_response(status)
        for header in [("Content-Type", "application/json"), *headers]:
            self.send_header(*header)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler, platform):
    """Gives the URL of a server whose handler finds `platform` as `self.server.platform`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.platform = platform
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Driver(Handler):
    def do_POST(self):
        platform, arguments = self.server.platform, json.loads(self.body())
        if self.path == "/start":
            platform.route = arguments["route"]
            self.answer({"sender": platform.sender, "can": list(platform.can)})
        elif self.path == "/seen":
            self.answer({"messages": platform.seen(), "violations": platform.violations})
        else:
            {"/say": platform.say, "/fault": platform.fault}[self.path](**arguments)
            self.answer({})


class Home:
    """A temporary home, whose commands have the platform's secrets."""

    def __init__(self, folder, secrets):
        self.path, self.secrets = Path(folder), secrets
        self.env = os.environ | secrets
        self.env |= {"TRIGGERFISH_HOME": str(folder), "TRIGGERFISH_KEYCHAIN": "off"}
        self.env.setdefault("TRIGGERFISH_CACHE", str(ROOT / "target/tmp/compiled"))

    def run(self, *arguments, succeeds=True):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        done = subprocess.run([BINARY, *arguments], input="", env=self.env, check=False, **pipes)
        assert succeeds == (done.returncode == 0), done.stdout
        return self.without_secrets(done.stdout)

    def log(self):
        return self.without_secrets((self.path / "log").read_text())

    def without_secrets(self, text):
        assert not any(secret in text for secret in self.secrets.values()), "a secret leaked"
        return text


def check_conformance(platform):
    with tempfile.TemporaryDirectory() as folder, serving(Driver, platform) as url:
        options = [f"--set={key}={value}" for key, value in platform.settings().items()]
        home = Home(folder, platform.secrets)
        print(home.run("component", "test", platform.component, "--platform", url, *options))


def run_checks(platform_class, checks):
    """Gives each check a platform of its own, whose rules it must not see broken."""
    for check in checks:
        with platform_class() as platform:
            check(platform)
            assert not platform.violations, platform.violations
        print("ok", check.__name__)


def toml(value):
    return json.dumps(value, ensure_ascii=False)


@contextmanager
def gateway(platform, reply="Noted.", path="/chat", config="", **section):
    """Serves the platform as `[channels.chat]`, with its person as the owner and a script that
    always says `reply`. `section` adds or changes keys, and `path` is that of its route.
    """
    address = f"127.0.0.1:{free_port()}"
    owners = {"owners": [platform.sender]} if platform.sender else {}
    section = {"component": platform.component, **owners, **platform.settings(), **section}
    with tempfile.TemporaryDirectory() as folder:
        home, platform.route = Home(folder, platform.secrets), f"http://{address}{path}"
        home.url = f"http://{address}"
        if Path(platform.component, "component.toml").exists():
            added = json.loads(home.run("component", "add", platform.component, "--json"))
            home.run("component", "classify", added["name"], "RESTRICTED")
            section["component"] = added["name"]
        keys = "".join(f"{key} = {toml(value)}\n" for key, value in section.items())
        script = f"[providers.scripted]\nscript = [{{ steps = [{{ say = {toml(reply)} }}] }}]\n"
        text = f'listen = "{address}"\n{config}\n{script}[channels.chat]\n{keys}'
        (home.path / "triggerfish.toml").write_text(text)
        with (home.path / "log").open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            with subprocess.Popen([BINARY, "serve"], env=home.env, **pipes) as serve:
                try:
                    eventually(lambda: "Serving" in home.log() or serve.poll() is not None)
                    assert serve.poll() is None, home.log()
                    yield home
                finally:
                    serve.terminate()
        home.log()
