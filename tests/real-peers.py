#!/usr/bin/env python3
"""Runs the entries in docs/databases.md, and talks to AWS and OAuth servers that others wrote.

Usage: tests/real-peers.py [BINARY]. It needs Node, npm and the packages in .ci/requirements.txt.
Every server is started here, on a loopback port.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote_plus, urljoin

import boto3
import requests

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "target/debug/triggerfish"
PAGE = (ROOT / "docs/databases.md").read_text()
ENTRIES = {
    re.search(r"\[services\.(\w+)\]", entry)[1]: (entry, call)
    for entry, call in re.findall(r"```toml\n(.*?)```\s*```ts\n(.*?)```", PAGE, re.DOTALL)
}

CITY = "L'Haÿ & Co"
SECRET = "reader:not-a-real-password"
BEARER = {"Authorization": f"Bearer {SECRET}"}
BASIC = {"Authorization": f"Basic {b64encode(SECRET.encode()).decode()}"}
JSON = {"Content-Type": "application/json"}
SELECT = "SELECT name FROM customers WHERE city ="
# For each entry: the request line, a pattern for each header that matters, and the body.
REQUESTS = {
    "postgrest": (f"GET /customers?city=eq.{CITY}&select=name", BEARER, None),
    "supabase": (f"GET /rest/v1/customers?city=eq.{CITY}&select=name", {"apikey": SECRET}, None),
    "neon": (
        "POST /sql",
        {"Neon-Connection-String": SECRET},
        {"query": f"{SELECT} $1", "params": [CITY]},
    ),
    "planetscale": (
        "POST /psdb.v1alpha1.Database/Execute",
        BASIC | JSON,
        {"query": f"{SELECT} _utf8mb4 X'{CITY.encode().hex()}'"},
    ),
    "mongodb": (f'GET /customers?filter={{"city":{{"$eq":"{CITY}"}}}}&pagesize=100', BASIC, None),
    "snowflake": (
        "POST /api/v2/statements",
        BEARER | JSON | {"X-Snowflake-Authorization-Token-Type": "PROGRAMMATIC_ACCESS_TOKEN"},
        {
            "statement": f"{SELECT} ?",
            "bindings": {"1": {"type": "TEXT", "value": CITY}},
            "timeout": 25,
        },
    ),
    "bigquery": (
        "POST /bigquery/v2/projects/PROJECT/queries",
        BEARER | JSON,
        {
            "query": "SELECT name FROM crm.customers WHERE city = @city",
            "queryParameters": [
                {
                    "name": "city",
                    "parameterType": {"type": "STRING"},
                    "parameterValue": {"value": CITY},
                }
            ],
            "parameterMode": "NAMED",
            "useLegacySql": False,
        },
    ),
    "dynamodb": (
        "POST /",
        {
            "Authorization": r"AWS4-HMAC-SHA256 Credential=reader/\d+/us-east-1/dynamodb/.*",
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": "DynamoDB_20120810.ExecuteStatement",
        },
        {"Statement": "SELECT * FROM customers WHERE city = ?", "Parameters": [{"S": CITY}]},
    ),
}
OAUTH_ENTRY = """[settings]
client_id = { type = "string", description = "The client" }
client_secret = { type = "secret", description = "Its secret", optional = true }
[services.NAME]
url = "setting:origin/me"
[services.NAME.oauth]
authorize_url = "setting:origin/auth"
device_url = "setting:origin/device/auth"
token_url = "setting:origin/token"
client_id = "setting:client_id"
client_secret = "client_secret"
client_auth = "basic"
scopes = ["openid", "offline_access"]
params = { prompt = "consent" }
"""


def triggerfish(*arguments, typed="", succeeds=True):
    print(f"$ triggerfish {' '.join(map(str, arguments))}", flush=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    done = subprocess.run([BINARY, *arguments], input=typed, check=False, timeout=300, **pipes)
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


def add_plugin(name, entry, call, **settings):
    """Every URL in `entry` is moved to the `origin` setting. The tool returns what `call` does."""
    folder = scratch / name
    folder.mkdir()
    (folder / "component.toml").write_text(
        f'name = "{name}"\nversion = "0.1.0"\ndescription = "A test"\nentry = "plugin.ts"\n'
        + re.sub(r'url = "https://[^/"]+', 'url = "setting:origin', entry)
        + '[settings.origin]\ntype = "url"\ndescription = "The peer"\n'
    )
    (folder / "plugin.ts").write_text(
        f"export async function execute(sdk) {{ const city = {json.dumps(CITY)};\n"
        + call.replace("await ", "const payload = await ")
        + 'sdk.emitData({ classification: "INTERNAL", payload, source: "peer" });\n'
        + "return { success: true }; }"
    )
    triggerfish("component", "add", folder)
    with (scratch / "home/triggerfish.toml").open("a") as config:
        config.write(f"\n[plugins.{name}]\n")
        config.writelines(f'{key} = "{value}"\n' for key, value in settings.items())
    triggerfish("component", "classify", name, "INTERNAL")


@contextmanager
def peer(*command, **env):
    """Runs a server whose last argument is its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    log = scratch / "peer.log"
    with log.open("w") as file:
        options = {"env": os.environ | env, "stdout": file, "stderr": file}
        server = subprocess.Popen([*command, str(address[1])], **options)
    try:
        deadline = time.monotonic() + 60
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    break
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{address[1]}"
    finally:
        server.terminate()
        server.wait()


class Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, mark, fields = self.path.partition("?")
        line = f"{self.command} {path}{mark}{unquote_plus('&'.join(sorted(fields.split('&'))))}"
        self.server.seen.append((line, self.headers, json.loads(body or "null")))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'["Acme"]')

    do_POST = do_GET

    def log_message(self, *_):
        pass


def check_page():
    assert ENTRIES.keys() == REQUESTS.keys() and len(ENTRIES) == PAGE.count("```toml")
    recorder = HTTPServer(("127.0.0.1", 0), Recorder)
    threading.Thread(target=recorder.serve_forever, daemon=True).start()
    for name, (line, headers, body) in REQUESTS.items():
        recorder.seen = []
        client = {"client_id": "id", "client_secret": "secret:client"} if name == "bigquery" else {}
        origin = f"http://127.0.0.1:{recorder.server_port}"
        add_plugin(name, *ENTRIES[name], origin=origin, **client)
        triggerfish("connect", name, "--token", typed=SECRET)
        assert "Acme" in triggerfish("tool", "run", name)
        [(sent_line, sent_headers, sent_body)] = recorder.seen
        assert (sent_line, sent_body) == (line, body), recorder.seen
        for header, pattern in headers.items():
            assert re.fullmatch(pattern, sent_headers.get(header, "")), (header, str(sent_headers))
        holders = {key.lower() for key, value in sent_headers.items() if SECRET in value}
        assert holders <= {key.lower() for key in headers}, holders


def check_signatures():
    # moto checks every signature after the three calls that make a key.
    moto = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port"]
    with peer(*moto, INITIAL_NO_AUTH_ACTION_COUNT="3") as origin:
        iam = boto3.Session("none", "none", None, "us-east-1").client("iam", endpoint_url=origin)
        allow = {"Effect": "Allow", "Action": "dynamodb:*", "Resource": "*"}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [allow]})
        iam.create_user(UserName="ada")
        iam.put_user_policy(UserName="ada", PolicyName="tables", PolicyDocument=policy)
        made = iam.create_access_key(UserName="ada")["AccessKey"]
        key, secret = made["AccessKeyId"], made["SecretAccessKey"]
        aws = boto3.Session(key, secret, None, "us-east-1")
        table = aws.resource("dynamodb", endpoint_url=origin).create_table(
            TableName="customers",
            KeySchema=[{"AttributeName": "city", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "city", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        table.put_item(Item={"city": CITY, "name": "Acme"})
        table.put_item(Item={"city": "Lisbon", "name": "Globex"})

        add_plugin("moto", *ENTRIES["dynamodb"], origin=origin)
        triggerfish("connect", "dynamodb", "--plugin", "moto", typed=f"{key}:{secret}")
        rows = triggerfish("tool", "run", "moto")
        assert "Acme" in rows and "Globex" not in rows, rows
        triggerfish("connect", "dynamodb", "--plugin", "moto", typed=f"{key}:{secret}x")
        refusal = triggerfish("tool", "run", "moto", succeeds=False)
        assert "SignatureDoesNotMatch" in refusal, refusal


def sign_in(service, way):
    """Plays the person: opens the page that `connect` names, and submits each form in turn."""
    print(f"$ triggerfish connect {service} {way}", flush=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([BINARY, "connect", service, way], text=True, **pipes) as connect:
        try:
            said = next(line for line in connect.stdout if "http://127.0.0.1:" in line)
            typed = {"login": "lovelace", "password": "any", "user_code": said.split()[-1]}
            browser = requests.Session()
            page = browser.get(re.search(r"http://\S+", said)[0], timeout=30)
            while form := re.search(r'(?s)<form[^>]* action="(.*?)"(.*?)</form>', page.text):
                assert page.ok and 'class="red"' not in page.text, page.text
                inputs = re.findall(r'<input[^>]*name="(\w+)"(?: value="(.*?)")?', form[2])
                fields = {name: value or typed[name] for name, value in inputs}
                page = browser.post(urljoin(page.url, form[1]), fields, timeout=30)
            assert connect.wait(30) == 0, connect.stdout.read()
        finally:
            connect.kill()


def check_oauth():
    folder = shutil.copytree(ROOT / "tests/peers", scratch / "peers")
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=folder, check=True)
    for way, grant, client in [
        ("browser", "authorization_code", {"client_id": "public"}),
        ("device", "device_code", {"client_id": "private", "client_secret": "secret:client"}),
    ]:
        with peer("node", folder / "oauth-server.js") as origin:
            call = f'await sdk.query_as_user("{way}", {{ endpoint: "" }});'
            add_plugin(way, OAUTH_ENTRY.replace("NAME", way), call, origin=origin, **client)
            sign_in(way, f"--{way}")
            for _ in range(3):
                assert "lovelace" in triggerfish("tool", "run", way)
                requests.post(f"{origin}/expire", timeout=30).raise_for_status()
            first, *renewals = requests.get(f"{origin}/grants", timeout=30).json()
            assert first["grant_type"].endswith(grant), first
            assert len({each["refresh_token"] for each in renewals}) == len(renewals) == 2, renewals


with tempfile.TemporaryDirectory() as temporary:
    scratch = Path(temporary)
    os.environ.update(TRIGGERFISH_HOME=f"{scratch}/home", TRIGGERFISH_KEYCHAIN="off")
    os.environ.update(no_proxy=f"127.0.0.1,{os.environ.get('no_proxy', '')}")
    os.environ.setdefault("TRIGGERFISH_CACHE", str(ROOT / "target/tmp/compiled"))
    triggerfish("secret", "set", "client", typed="a secret+/:%")
    check_page()
    check_signatures()
    check_oauth()
    triggerfish("audit", "verify")
print("\nEach entry sent the right request, moto checked the signatures, and the sign-ins renewed.")
