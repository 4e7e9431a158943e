// Types for Triggerfish plugins. Keep this file beside plugin.ts for your editor.

declare module "triggerfish/plugin" {
  export type Level = "PUBLIC" | "INTERNAL" | "CONFIDENTIAL" | "RESTRICTED";

  /** Whatever a service or the model sent. Give a type argument where you know its shape. */
  // biome-ignore lint/suspicious/noExplicitAny: as JSON.parse returns
  export type Json = any;

  /** A call's outcome. The error goes to the model, so say what it could do differently. */
  export interface PluginResult {
    success: boolean;
    error?: string;
  }

  /** Part of a call's result. */
  export interface Data {
    /** A label below the session's level is raised. One above the plugin's level is refused. */
    classification: Level;
    payload: unknown;
    /** Where it came from, in a few words. */
    source: string;
  }

  export interface EndpointRequest {
    /** A path below the service's URL. Put anything variable in it through encodeURIComponent. */
    endpoint: string;
    /** The default is GET. */
    method?: string;
    /** Query fields. A list repeats its field, and null or undefined leaves it out. */
    params?: Record<string, unknown>;
    headers?: Record<string, string>;
    /** Sent as JSON. */
    body?: unknown;
  }

  /** Sent as the service's `query` entry in the manifest says. */
  export interface QueryRequest {
    query: unknown;
    /** The values that the query binds. */
    params?: unknown;
    headers?: Record<string, string>;
  }

  /** One call to one tool, on behalf of one user. */
  export interface PluginSdk<Arguments = Json> {
    /** Which of the manifest's tools was called. */
    readonly tool: string;
    /** The call's arguments, which the host has validated against the tool's `parameters`. */
    readonly arguments: Arguments;
    /** The owner's values for the manifest's settings. */
    readonly settings: Json;

    /** Adds to the call's result. A missing or unknown label throws, and fails the call. */
    emitData(data: Data): void;
    /** The same as `console.log`. */
    log(...values: unknown[]): void;

    has_user_connection(service: string): Promise<boolean>;
    /** Null if not connected. Otherwise a handle that works as the token for that service only. */
    get_user_credential(service: string): Promise<string | null>;
    /** Always refused, and audited. */
    get_system_credential(name?: string): never;
    /** Calls a service with the user's connection. A status other than success throws. */
    query_as_user<T = Json>(service: string, request: EndpointRequest | QueryRequest): Promise<T>;
    /** The base URL of one of this tool's services, for `fetch`. It has no trailing slash. */
    service_url(service: string): string | null;

    /** The highest copy of `key` at or below the session's level, after raising to `upTo`. */
    get_state<T = Json>(key: string, upTo?: Level): Promise<T | null>;
    /** The keys that `get_state` would find. */
    list_state(upTo?: Level): Promise<string[]>;
    /** Stores `value` as JSON for this user, at the session's level. */
    set_state(key: string, value: unknown): Promise<void>;
    /** Deletes the copy at the session's level. */
    delete_state(key: string): Promise<void>;
  }
}
