import statistics
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from triggerfish.plugin import PluginResult, PluginSdk

PAGE_ROWS = 5000
MOST_ROWS = 100_000


async def execute(sdk: PluginSdk) -> PluginResult:
    name, days = sdk.arguments["name"], sdk.arguments.get("days", 7)
    since = datetime.now(UTC) - timedelta(days=days)
    filters = {
        "select": "value",
        "name": f"eq.{name}",
        "value": "not.is.null",
        "recorded_at": f"gte.{since.isoformat()}",
        "order": "recorded_at,value",
        "limit": PAGE_ROWS,
    }

    # A server may cap its pages lower than asked, so only an empty one marks the end.
    values: list[float] = []
    table = quote(sdk.settings["table"], safe="")
    while rows := await sdk.query_as_user(
        "postgrest", {"endpoint": table, "params": {**filters, "offset": len(values)}}
    ):
        values += [float(row["value"]) for row in rows]
        if len(values) > MOST_ROWS:
            return {
                "success": False,
                "error": f"there are over {MOST_ROWS} values; ask for fewer days",
            }
    if not values:
        return {"success": False, "error": f"`{name}` has no values in the last {days} days"}

    summary = {
        "count": len(values),
        "mean": statistics.fmean(values),
        "median": statistics.median(values),
        "lowest": min(values),
        "highest": max(values),
        "latest": values[-1],
    }
    sdk.emit_data({"classification": "INTERNAL", "payload": summary, "source": "postgrest"})
    return {"success": True}
