"""The entries in docs/databases.md, and AWS and OAuth servers that others wrote."""

import json
import os
import re
import subprocess
import sys
from base64 import b64encode
from contextlib import contextmanager
from urllib.parse import unquote_plus, urljoin

import boto3
import pytest
import requests

from tests.support.config import section
from tests.support.http_server import Handler, serving
from tests.support.paths import ROOT
from tests.support.processes import Server, install_node_peers
from tests.support.waiting import free_port

pytestmark = pytest.mark.peer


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


@pytest.fixture
def home(home):
    home.timeout = 300
    home.run("secret", "set", "client", typed="a secret+/:%")
    yield home
    home.run("audit", "verify")


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", f"127.0.0.1,{os.environ.get('no_proxy', '')}")


@pytest.fixture(scope="module")
def node_peers(module_scratch):
    return install_node_peers(module_scratch / "peers")


@pytest.fixture
def peer(scratch):
    @contextmanager
    def peer(*command, **env):
        """Runs a server whose last argument is its port, and gives its origin."""
        port, log = free_port(), scratch / "peer.log"
        with Server([*command, str(port)], log, port, env=os.environ | env) as server:
            yield server.origin

    return peer


def add_plugin(home, name, entry, call, **settings):
    """Every URL in `entry` is moved to the `origin` setting. The tool returns what `call` does."""
    folder = home.path / "sources" / name
    folder.mkdir(parents=True)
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
    home.run("component", "add", folder)
    home.append_config(section(f"plugins.{name}", settings))
    home.run("component", "classify", name, "INTERNAL")


class Recorder(Handler):
    def do_GET(self):
        path, mark, fields = self.path.partition("?")
        line = f"{self.command} {path}{mark}{unquote_plus('&'.join(sorted(fields.split('&'))))}"
        self.server.state.append((line, self.headers, json.loads(self.body() or "null")))
        self.send(b'["Acme"]')

    do_POST = do_GET


def test_each_entry_on_the_page_is_tested():
    assert ENTRIES.keys() == REQUESTS.keys() and len(ENTRIES) == PAGE.count("```toml")


@pytest.mark.parametrize("name", REQUESTS)
def test_an_entry_sends_the_right_request(home, name):
    line, headers, body = REQUESTS[name]
    client = {"client_id": "id", "client_secret": "secret:client"} if name == "bigquery" else {}
    with serving(Recorder, seen := []) as origin:
        add_plugin(home, name, *ENTRIES[name], origin=origin, **client)
        home.run("connect", name, "--token", typed=SECRET)
        assert "Acme" in home.run("tool", "run", name)
        [(sent_line, sent_headers, sent_body)] = seen
        assert (sent_line, sent_body) == (line, body), seen
        for header, pattern in headers.items():
            assert re.fullmatch(pattern, sent_headers.get(header, "")), (header, str(sent_headers))
        holders = {key.lower() for key, value in sent_headers.items() if SECRET in value}
        assert holders <= {key.lower() for key in headers}, holders


def test_moto_takes_only_the_right_signature(home, peer):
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

        add_plugin(home, "moto", *ENTRIES["dynamodb"], origin=origin)
        home.run("connect", "dynamodb", "--plugin", "moto", typed=f"{key}:{secret}")
        rows = home.run("tool", "run", "moto")
        assert "Acme" in rows and "Globex" not in rows, rows
        home.run("connect", "dynamodb", "--plugin", "moto", typed=f"{key}:{secret}x")
        refusal = home.run("tool", "run", "moto", succeeds=False)
        assert "SignatureDoesNotMatch" in refusal, refusal


def sign_in(home, service, way):
    """Plays the person: opens the page that `connect` names, and submits each form in turn."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with home.spawn("connect", service, way, text=True, **pipes) as connect:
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


@pytest.mark.parametrize(
    ("way", "grant", "client"),
    [
        ("browser", "authorization_code", {"client_id": "public"}),
        ("device", "device_code", {"client_id": "private", "client_secret": "secret:client"}),
    ],
    ids=["browser", "device"],
)
def test_a_sign_in_is_renewed_as_it_expires(home, peer, node_peers, way, grant, client):
    with peer("node", node_peers / "oauth-server.js") as origin:
        call = f'await sdk.query_as_user("{way}", {{ endpoint: "" }});'
        add_plugin(home, way, OAUTH_ENTRY.replace("NAME", way), call, origin=origin, **client)
        sign_in(home, way, f"--{way}")
        for _ in range(3):
            assert "lovelace" in home.run("tool", "run", way)
            requests.post(f"{origin}/expire", timeout=30).raise_for_status()
        first, *renewals = requests.get(f"{origin}/grants", timeout=30).json()
        assert first["grant_type"].endswith(grant), first
        assert len({each["refresh_token"] for each in renewals}) == len(renewals) == 2, renewals
