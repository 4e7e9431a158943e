/** Text as it is, an error with the author's lines, and anything else as it would be written. */
export function describe(value: unknown): string {
  if (value instanceof Error) {
    const frames = value.stack?.match(/\n {4}at .*/g) ?? [];
    const cause =
      value.cause instanceof Error && value.cause !== value ? `\ncaused by ${value.cause}` : "";
    return `${value}${frames.join("")}${cause}`;
  }
  return typeof value === "string" ? value : inspect(value, []);
}

function inspect(value: unknown, parents: object[]): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function") return `[Function ${value.name}]`;
  if (
    typeof value !== "object" ||
    value === null ||
    value instanceof Error ||
    value instanceof RegExp
  )
    return String(value);
  if (parents.includes(value)) return "[Circular]";

  const inner = (item: unknown): string => inspect(item, [...parents, value]);
  if ("toJSON" in value && typeof value.toJSON === "function") return inner(value.toJSON());
  if (Symbol.iterator in value) {
    const kind = Array.isArray(value) ? "" : `${value.constructor?.name} `;
    return `${kind}[${Array.from(value as Iterable<unknown>, inner).join(", ")}]`;
  }
  return `{ ${Object.entries(value)
    .map(([key, item]) => `${key}: ${inner(item)}`)
    .join(", ")} }`;
}

function log(...values: unknown[]): void {
  const first = values.length > 0 ? values.shift() : "";
  const fill = (mark: string): string => (values.length > 0 ? describe(values.shift()) : mark);
  const start = typeof first === "string" ? first.replace(/%[sdifoO]/g, fill) : describe(first);
  native.log([start, ...values.map(describe)].join(" ").toWellFormed());
}

const started = new Map<string, number>();

export const console = {
  log,
  debug: log,
  dir: log,
  error: log,
  group: log,
  info: log,
  table: log,
  trace: log,
  warn: log,
  groupEnd: (): void => {},
  assert: (holds: unknown, ...values: unknown[]): void =>
    holds ? undefined : log("Assertion failed:", ...values),
  time: (label = "default"): void => void started.set(label, performance.now()),
  timeEnd: (label = "default"): void =>
    log(`${label}: ${Math.round(performance.now() - (started.get(label) ?? 0))} ms`),
};
