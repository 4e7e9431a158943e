// The parsing is the `url` crate's.

export type PairsInit = Iterable<readonly [string, string]> | Record<string, string>;

const text = (value: unknown): string => String(value).toWellFormed();

export function pairsOf(init: PairsInit): Pairs {
  const pairs = Symbol.iterator in init ? [...init] : Object.entries(init);
  return pairs.map(([name, value]) => [text(name), text(value)]);
}

/** The ways to walk a list of names and values. */
export abstract class PairList {
  abstract [Symbol.iterator](): IterableIterator<[string, string]>;

  entries(): IterableIterator<[string, string]> {
    return this[Symbol.iterator]();
  }

  keys(): IterableIterator<string> {
    return Array.from(this, ([name]) => name).values();
  }

  values(): IterableIterator<string> {
    return Array.from(this, ([, value]) => value).values();
  }

  forEach(visit: (value: string, name: string, list: this) => void): void {
    for (const [name, value] of this) visit(value, name, this);
  }
}

const PAIRS = Symbol("pairs");
const CHANGED = Symbol("changed");

export class URLSearchParams extends PairList {
  [PAIRS]: Pairs;
  [CHANGED] = false;

  constructor(init: string | PairsInit | null = "") {
    super();
    this[PAIRS] =
      typeof init === "object"
        ? pairsOf(init ?? [])
        : native.parseForm(text(init).replace(/^\?/, ""));
  }

  get size(): number {
    return this[PAIRS].length;
  }

  get(name: string): string | null {
    return this.getAll(name)[0] ?? null;
  }

  getAll(name: string): string[] {
    return this[PAIRS].filter(([found]) => found === text(name)).map(([, value]) => value);
  }

  has(name: string, value?: string): boolean {
    return this.getAll(name).some((found) => value === undefined || found === text(value));
  }

  append(name: string, value: string): void {
    this[PAIRS].push([text(name), text(value)]);
    this[CHANGED] = true;
  }

  set(name: string, value: string): void {
    const first = this[PAIRS].findIndex(([found]) => found === text(name));
    this.delete(name);
    this[PAIRS].splice(first < 0 ? this.size : first, 0, [text(name), text(value)]);
  }

  delete(name: string, value?: string): void {
    this[PAIRS] = this[PAIRS].filter(
      (pair) => pair[0] !== text(name) || (value !== undefined && pair[1] !== text(value)),
    );
    this[CHANGED] = true;
  }

  sort(): void {
    this[PAIRS].sort(([one], [other]) => Number(one > other) - Number(one < other));
    this[CHANGED] = true;
  }

  [Symbol.iterator](): IterableIterator<[string, string]> {
    return pairsOf(this[PAIRS]).values();
  }

  override toString(): string {
    return native.encodeForm(this[PAIRS]);
  }
}

function parse(url: unknown, base?: unknown): UrlParts {
  const parts = native.parseUrl(text(url), base === undefined ? base : text(base));
  if (!parts) throw new TypeError(`Invalid URL: ${url}`);
  return parts;
}

export class URL {
  declare readonly href: string;
  readonly searchParams: URLSearchParams;
  #parts: UrlParts;

  constructor(url: unknown, base?: unknown) {
    this.#parts = parse(url, base);
    this.searchParams = new URLSearchParams(this.#parts.search);
  }

  static parse(url: unknown, base?: unknown): URL | null {
    try {
      return new URL(url, base);
    } catch {
      return null;
    }
  }

  static canParse(url: unknown, base?: unknown): boolean {
    return URL.parse(url, base) !== null;
  }

  static {
    const parts: UrlPart[] = [
      "href",
      "protocol",
      "username",
      "password",
      "host",
      "hostname",
      "port",
      "pathname",
      "search",
      "hash",
    ];
    for (const part of parts) {
      Object.defineProperty(URL.prototype, part, {
        get(this: URL): string {
          return this.#current()[part];
        },
        set(this: URL, value: unknown): void {
          this.#parts = parse(native.changeUrl(this.#current().href, part, text(value)));
          this.searchParams[PAIRS] = native.parseForm(this.#parts.search.slice(1));
        },
      });
    }
  }

  /** Applies changes to `searchParams` lazily, so that many changes cost as much as one. */
  #current(): UrlParts {
    if (this.searchParams[CHANGED]) {
      this.searchParams[CHANGED] = false;
      this.#parts = parse(native.changeUrl(this.#parts.href, "search", String(this.searchParams)));
    }
    return this.#parts;
  }

  get origin(): string {
    return this.#parts.origin;
  }

  toString(): string {
    return this.href;
  }

  toJSON(): string {
    return this.href;
  }
}
