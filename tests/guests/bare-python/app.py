"""A plugin for stock componentize-py, written against `wit/` with no SDK."""

import json

from wit_world import exports
from wit_world.imports import plugin_host, plugin_state


class Tools(exports.Tools):
    def execute(self, call):
        answer = plugin_host.query_as_user("api", call.arguments)
        payload = {"answer": json.loads(answer), "before": plugin_state.get("last", None)}
        plugin_state.set("last", answer)
        plugin_host.emit_data(plugin_host.Data("PUBLIC", json.dumps(payload), call.tool))
