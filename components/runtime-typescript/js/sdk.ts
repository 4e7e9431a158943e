import type { PluginSdk } from "triggerfish/plugin";
import { console } from "./console.ts";
import { parseJson, toJson } from "./json.ts";

export function sdkFor(tool: string, json: string): PluginSdk {
  return {
    tool,
    arguments: parseJson(json),
    settings: parseJson(native.settings()),
    log: console.log,
    service_url: (service) => native.serviceUrl(service) ?? null,
    has_user_connection: async (service) => native.hasUserConnection(service),
    get_user_credential: async (service) => native.getUserCredential(service) ?? null,
    get_system_credential: (name) => native.getSystemCredential(String(name)),
    query_as_user: async (service, request) =>
      parseJson(native.queryAsUser(service, toJson(request))),
    emitData: (data) =>
      native.emitData(
        String(data?.classification ?? ""),
        toJson(data?.payload),
        String(data?.source ?? tool),
      ),
    get_state: async (key, upTo) => parseJson(native.getState(key, upTo) ?? "null"),
    list_state: async (upTo) => native.listState(upTo),
    set_state: async (key, value) => native.setState(key, toJson(value)),
    delete_state: async (key) => native.setState(key, undefined),
  };
}
