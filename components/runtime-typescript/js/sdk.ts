import type { PluginSdk } from "triggerfish/plugin";
import { console } from "./console.ts";
import { URLSearchParams } from "./url.ts";

/** An id too large for a number keeps its digits, as text. */
function toJson(value: unknown): string {
  return (
    JSON.stringify(value, (_, item) => {
      if (typeof item === "bigint") return String(item);
      if (typeof item === "string") return item.toWellFormed();
      if (item instanceof Promise)
        throw new TypeError("a promise cannot be written as JSON; await it");
      if (item instanceof URLSearchParams)
        return Object.fromEntries([...item.keys()].map((name) => [name, item.getAll(name)]));
      if (item instanceof Map) return Object.fromEntries(item);
      return item instanceof Set ? [...item] : item;
    }) ?? "null"
  );
}

export function sdkFor(tool: string, json: string): PluginSdk {
  return {
    tool,
    arguments: JSON.parse(json),
    settings: JSON.parse(native.settings()),
    log: console.log,
    service_url: (service) => native.serviceUrl(service) ?? null,
    has_user_connection: async (service) => native.hasUserConnection(service),
    get_user_credential: async (service) => native.getUserCredential(service) ?? null,
    get_system_credential: (name) => native.getSystemCredential(String(name)),
    query_as_user: async (service, request) =>
      JSON.parse(native.queryAsUser(service, toJson(request))),
    emitData: (data) =>
      native.emitData(
        String(data?.classification ?? ""),
        toJson(data?.payload),
        String(data?.source ?? tool),
      ),
    get_state: async (key, upTo) => JSON.parse(native.getState(key, upTo) ?? "null"),
    list_state: async (upTo) => native.listState(upTo),
    set_state: async (key, value) => native.setState(key, toJson(value)),
    delete_state: async (key) => native.setState(key, undefined),
  };
}
