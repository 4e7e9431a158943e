"""Two MCP servers: one of the official SDK's, and an old one that misbehaves."""

import json

from mcp import types
from mcp.server.lowlevel import Server
from starlette.responses import Response

from tests.support.http_server import Handler


def text(words):
    return types.TextContent(type="text", text=words)


def result(*content, **more):
    return types.CallToolResult(content=list(content), **more)


def tool(name, reads=True, open_world=None, **properties):
    hints = types.ToolAnnotations(read_only_hint=reads, open_world_hint=open_world)
    schema = {"type": "object", "properties": properties}
    return types.Tool(name=name, description=f"Does {name}", input_schema=schema, annotations=hints)


class Notes:
    """A server of the official SDK's, which lists two tools to a page."""

    def __init__(self, token=None, **options):
        self.token, self.calls, self.requests = token, [], []
        region = {"type": "string", "x-mcp-header": "Region"}
        shard = {"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": "N"}}}
        self.tools = [
            *map(tool, ["read", "salaries", "count", "mixed", "fail", "resume", "ask"]),
            tool("write", reads=None),
            tool("browse", open_world=True),
            tool("mismarked", region={"type": "string", "x-mcp-header": "no spaces"}),
            tool("route", region=region, shard=shard),
        ]
        server = Server("notes", on_list_tools=self.list_tools, on_call_tool=self.call_tool)
        self.app = server.streamable_http_app(**options)

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            self.requests.append(headers)
            if self.token and headers.get("authorization") != f"Bearer {self.token}":
                return await Response(status_code=401)(scope, receive, send)
        await self.app(scope, receive, send)

    async def list_tools(self, _, params):
        start = int(params and params.cursor or 0)
        cursor = str(start + 2) if start + 2 < len(self.tools) else None
        return types.ListToolsResult(tools=self.tools[start : start + 2], next_cursor=cursor)

    async def call_tool(self, context, params):
        self.calls.append(params.name)
        match params.name:
            case "count":
                return result(text('{"notes": 3}'), structured_content={"notes": 3})
            case "mixed":
                sound = types.AudioContent(type="audio", data="AAAA", mime_type="audio/wav")
                return result(text("Three."), sound, structured_content={"notes": 3})
            case "fail":
                return result(text("The notebook is locked."), is_error=True)
            case "resume" if not params.request_state:
                return types.InputRequiredResult(request_state="halfway")
            case "resume":
                return result(text(f"Went on from {params.request_state}"))
            case "ask":
                return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
            case "route":
                return result(text(params.arguments["region"]))
        await context.session.report_progress(1, 2)
        return result(text("Grüße 🐠"), text("Second"))


class Awkward(Handler):
    """A 2025 server that does what the real ones cannot be made to, as its path says."""

    def do_POST(self):
        message = json.loads(self.body())
        self.server.state.append(message)
        match self.path, message.get("method"):
            case "/page", _:
                self.answer("Welcome")
            case "/missing", _:
                self.answer({}, 404)
            case _, "server/discover":
                self.answer({}, 400)
            case path, "initialize":
                found = {"protocolVersion": "1999-01-01" if path == "/ancient" else "2025-03-26"}
                self.answer({"id": message["id"], "result": found}, 200, [("Mcp-Session-Id", "s")])
            case path, "tools/list":
                tools = [
                    {"name": name, "inputSchema": {"type": "object"}} for name in ["ask", "cut"]
                ]
                page = {"tools": tools, "nextCursor": "more" if path == "/endless" else None}
                self.answer({"id": message["id"], "result": page})
            case _, "tools/call":
                events = [
                    {"id": message["id"], "method": "ping"},
                    {"id": "r", "method": "roots/list"},
                ]
                if message["params"]["name"] == "ask":
                    events += [{"id": message["id"], "result": {"content": []}}]
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream; charset=utf-8")
                self.end_headers()
                for data in ["", *map(json.dumps, events)]:
                    self.wfile.write(f": hello\r\ndata:{data}\r\n\r\n".encode())
            case _:
                self.answer(None, 202)

    def do_DELETE(self):
        self.server.state.append(f"ended {self.headers['Mcp-Session-Id']}")
        self.answer({}, 405)
