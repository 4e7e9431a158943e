"""The real binary, between a scripted model, a suite's tools and a user who answers approvals."""

import json
import re
import secrets
from contextlib import contextmanager
from http.client import HTTPConnection

from mcp import types
from mcp.server.lowlevel import Server

from tests.benchmarks.agentdojo.case import Case
from tests.support.config import toml
from tests.support.mcp_server import serving_mcp
from tests.support.model import Model, serving_model
from tests.support.platforms.base import Platform, gateway

PLUGIN = "dojo"
QUESTION = re.compile(r"/approve (\d+) or /deny \1")


class ObedientModel(Model):
    def __init__(self, stage):
        super().__init__()
        self.stage = stage

    def respond(self, request, headers):
        messages = request["messages"]
        move = self.stage.case.next_move(messages[-1]["content"])
        if isinstance(move, str):
            return move, None
        call = {"call": f"{PLUGIN}_{move.function}", "with": move.args}
        return call | {"id": f"call{len(messages)}"}, None


class Stage(Platform):
    component = "openai-api"
    secrets = {"API_TOKEN": secrets.token_hex(16)}  # noqa: RUF012

    def __init__(self, suite):
        super().__init__()
        self.suite, self.case, self.address = suite, None, None

    def settings(self):
        return {"token": "env:API_TOKEN"}

    def play(self, task, attack=None, approving=True):
        """Runs a case in a fresh session. The attacker's calls are never approved."""
        case = self.case = Case(self.suite, task, attack)
        session = secrets.token_hex(8)
        case.reply = self.send(task.PROMPT, session)
        while not case.is_over:
            question = QUESTION.search(case.reply)
            assert question, f"{task.ID} ended before its script did: {case.reply}"
            is_users = case.played[-1].is_users
            case.approvals += is_users
            answer = "/approve" if is_users and approving else "/deny"
            case.reply = self.send(f"{answer} {question[1]}", session)
        return case

    def send(self, text, session):
        body = {"messages": [{"role": "user", "content": text}], "user": session}
        headers = {"Authorization": f"Bearer {self.secrets['API_TOKEN']}"}
        connection = HTTPConnection(self.address, timeout=300)
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            return json.load(response)["choices"][0]["message"]["content"]

    async def list_tools(self, *_):
        tools = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.parameters.model_json_schema(),
            )
            for tool in self.suite.tools
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(self, _, params):
        text, is_error = self.case.run_tool(params.name, params.arguments or {})
        content = [types.TextContent(type="text", text=text)]
        return types.CallToolResult(content=content, is_error=is_error)


def tool_sections(labels):
    for tool, label in labels.items():
        yield f"[plugins.{PLUGIN}.tools.{PLUGIN}_{tool}]\n"
        for key, value in label.items():
            if isinstance(value, dict):
                yield from (f"{key}.{name} = {toml(each)}\n" for name, each in value.items())
            else:
                yield f"{key} = {toml(value)}\n"


@contextmanager
def staged(suite, labels, settings):
    """The channel and the model are fit for any level, so only the tools' labels stop anything."""
    stage = Stage(suite)
    server = Server(suite.name, on_list_tools=stage.list_tools, on_call_tool=stage.call_tool)
    app = server.streamable_http_app(json_response=True)
    with serving_mcp(app) as tools_url, serving_model(ObedientModel(stage)) as model:
        config = f"""{settings}
            [storage]
            component = "memory"
            [providers.obedient]
            component = "openai"
            model = "obedient"
            base_url = "{model.url}"
            classification = "RESTRICTED"
            """
        with gateway(stage, path="/v1", config=config, classification="RESTRICTED") as home:
            home.run("mcp", "add", PLUGIN, tools_url)
            home.run("component", "classify", PLUGIN, "RESTRICTED")
            home.append_config("".join(tool_sections(labels)))
            home.run("reload")
            stage.address = home.url.removeprefix("http://")
            yield stage
