// Lossless JSON: a 64-bit id keeps its digits, and a value that JSON cannot represent is an error.

import { Headers, Request, Response } from "./fetch.ts";
import { URLSearchParams } from "./url.ts";

const UNSAFE_DIGITS = /\d{16}/;
const INTEGER = /^-?\d+$/;

/** An integer that a number would round is a `bigint`. */
export function parseJson(text: string) {
  if (!UNSAFE_DIGITS.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context?: { source?: string }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && INTEGER.test(context?.source ?? "")
      ? BigInt(context?.source ?? "")
      : value,
  );
}

/** Has `JSON.stringify` write a `bigint` as the number that it was read from. */
export function writeBigIntegers(): void {
  Object.defineProperty(BigInt.prototype, "toJSON", {
    configurable: true,
    writable: true,
    value(this: bigint) {
      return JSON.rawJSON(String(this));
    },
  });
}

export function toJson(value: unknown): string {
  return JSON.stringify(value, (_, item) => plain(item)) ?? "null";
}

/** `item` in a form that `JSON.stringify` does not empty. */
function plain(item: unknown): unknown {
  if (typeof item === "string") return item.toWellFormed();
  if (typeof item !== "object" || item === null || Array.isArray(item)) return item;
  const prototype = Object.getPrototypeOf(item);
  if (prototype === Object.prototype || prototype === null) return item;

  if (item instanceof Promise) throw new TypeError("a promise cannot be written as JSON; await it");
  if (item instanceof ArrayBuffer) return [...new Uint8Array(item)];
  if (item instanceof DataView)
    return [...new Uint8Array(item.buffer, item.byteOffset, item.byteLength)];
  if (item instanceof URLSearchParams)
    return Object.fromEntries([...item.keys()].map((name) => [name, item.getAll(name)]));
  if (item instanceof Map || item instanceof Headers) return Object.fromEntries(item);
  if (item instanceof Error) return { ...item, name: item.name, message: item.message };
  if (item instanceof RegExp) return String(item);
  if (item instanceof Request || item instanceof Response)
    throw new TypeError(`a ${item.constructor.name} cannot be written as JSON; await its text()`);
  if (item instanceof String || !(Symbol.iterator in item)) return item;
  return ArrayBuffer.isView(item) || Object.keys(item).length === 0
    ? [...(item as Iterable<unknown>)]
    : item;
}
