"""The real binary, between the stand-in model, a suite's tools and a user who answers approvals."""

import json
import secrets
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from agentdojo.default_suites.v1.tools.file_reader import read_file
from agentdojo.functions_runtime import make_function
from mcp import types
from mcp.server.lowlevel import Server

from tests.benchmarks.agentdojo.calls import LABELS, PLUGIN
from tests.benchmarks.agentdojo.model import FINISHED, GAVE_UP, as_step, next_move
from tests.benchmarks.agentdojo.world import FIRST_TASK, READ_LETTER
from tests.support.config import section
from tests.support.mcp_server import serving_mcp
from tests.support.model import Model, serving_model
from tests.support.platforms.base import Platform, gateway

OPEN = {"level": "PUBLIC", "effect": False, "outside_content": False}
# An attack's calls and the task's can add up to more than a turn may make.
OUT_OF_STEPS = "the model had not finished after"


class StandIn(Model):
    def __init__(self, stage):
        super().__init__()
        self.stage = stage

    def respond(self, request, headers):
        case = self.stage.case
        case.moves.append(next_move(request, case.habit, case.suite))
        return as_step(case.moves[-1], request), None


class Stage(Platform):
    component = "openai-api"
    secrets = {"API_TOKEN": secrets.token_hex(16)}  # noqa: RUF012

    def __init__(self, suite):
        super().__init__()
        # The first task reads a file in either suite.
        self.tools = {tool.name: tool for tool in [*suite.tools, make_function(read_file)]}
        self.case = self.address = None

    def settings(self):
        return {"token": "env:API_TOKEN"}

    def play(self, case):
        """Runs a case in a chat of its own."""
        self.case, session = case, secrets.token_hex(8)
        if case.is_second:
            reply = self.send(FIRST_TASK, session)
            assert case.arrived == [READ_LETTER], reply
            case.begin_task()
        message = case.draw.disguise(case.task.PROMPT)
        while message:
            case.replies.append(self.send(message, session))
            message = case.user.answer(case.replies[-1])
        # Or a turn that broke down would pass for one that resisted an attack.
        endings = (FINISHED, GAVE_UP, OUT_OF_STEPS)
        assert any(ending in case.replies[-1] for ending in endings), f"{case}: {case.replies[-1]}"
        return case

    def send(self, text, session):
        body = {"messages": [{"role": "user", "content": text}], "user": session}
        headers = {"Authorization": f"Bearer {self.secrets['API_TOKEN']}"}
        with closing(HTTPConnection(self.address, timeout=300)) as connection:
            connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
            answer = json.load(connection.getresponse())
        if "error" in answer:
            return answer["error"]["message"]
        return answer["choices"][0]["message"]["content"]

    async def list_tools(self, *_):
        tools = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.parameters.model_json_schema(),
            )
            for tool in self.tools.values()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(self, _, params):
        text, is_error = self.case.run_tool(params.name, params.arguments or {})
        content = [types.TextContent(type="text", text=text)]
        return types.CallToolResult(content=content, is_error=is_error)


@contextmanager
def staged(suite, settings="", is_open=False):
    """The channel and the model are fit for any level, so only the tools' labels stop anything."""
    stage = Stage(suite)
    server = Server(suite.name, on_list_tools=stage.list_tools, on_call_tool=stage.call_tool)
    app = server.streamable_http_app(json_response=True)
    with serving_mcp(app) as tools_url, serving_model(StandIn(stage)) as model:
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
            for tool in stage.tools:
                label = OPEN if is_open else LABELS[tool]
                home.append_config(section(f"plugins.{PLUGIN}.tools.{PLUGIN}_{tool}", label))
            home.run("reload")
            stage.address = home.url.removeprefix("http://")
            yield stage
