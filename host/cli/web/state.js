// What the gateway last said, kept up to date.
//
// Showing a transcript or an approval is itself audited. So that an open tab does not fill the
// log, those are read again only when the log shows that something happened.

import { run } from "./api.js";

/** @import { Approval, AuditRecord, Channel, Component, Session } from "./types.js" */

export const TERMINAL = "cli";

const PAUSE_MS = 2000;
const HIDDEN_PAUSE_MS = 10_000;
/** Enough to see past the records that one round of reading leaves. */
const RECENT_RECORDS = 40;
const SHOWING = /^(the transcript|a request for approval) to channel `cli`$/;

/**
 * A value that can be watched.
 * @template Value
 */
export class Watched {
  #changes = new EventTarget();

  /** @param {Value} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {Value} value */
  set(value) {
    this.value = value;
    this.#changes.dispatchEvent(new Event("change"));
  }

  /**
   * Calls `listener` now, and whenever the value is set until `signal` aborts.
   * @param {(value: Value) => unknown} listener
   * @param {AbortSignal} signal
   */
  watch(listener, signal) {
    this.#changes.addEventListener("change", () => listener(this.value), { signal });
    listener(this.value);
  }
}

/**
 * What a command lists.
 * @template Item
 * @extends {Watched<Item[]>}
 */
export class Listing extends Watched {
  /** When the value was asked for, as `performance.now()` counts. Zero until it first comes. */
  askedAt = 0;
  #args;

  /** @param {string[]} args */
  constructor(...args) {
    super([]);
    this.#args = args;
  }

  async refresh() {
    const askedAt = performance.now();
    const items = await run(this.#args);
    if (askedAt < this.askedAt) return;
    this.askedAt = askedAt;
    this.set(items);
  }
}

/** @type {Listing<Session>} */
export const sessions = new Listing("session", "list");
/** @type {Listing<Approval>} */
export const approvals = new Listing("approval", "list");
/** @type {Listing<Component>} */
export const components = new Listing("component", "list");
/** @type {Listing<Channel>} */
export const channels = new Listing("channel", "list");

/** Set whenever something has happened, to the last such audit record's number. */
export const news = new Watched(0);
/** Why the last round of reading failed, if it did. */
export const trouble = new Watched(/** @type {unknown} */ (null));

let isStale = true;
let wake = () => {};

/** Has everything read again, without waiting for the next round. */
export function refreshSoon() {
  isStale = true;
  wake();
}

/** @param {AbortSignal} signal */
export async function keepFresh(signal) {
  document.addEventListener("visibilitychange", () => wake(), { signal });
  while (!signal.aborted) {
    const woken = new Promise((resolve) => {
      wake = () => resolve(null);
    });
    await readRound().then(
      () => trouble.value && trouble.set(null),
      (error) => trouble.set(error),
    );
    const timer = setTimeout(wake, document.hidden ? HIDDEN_PAUSE_MS : PAUSE_MS);
    await woken;
    clearTimeout(timer);
  }
}

async function readRound() {
  const wasStale = isStale || Boolean(trouble.value);
  isStale = false;
  /** @type {AuditRecord[]} */
  const recent = await run(["audit", "tail", `--count=${RECENT_RECORDS}`]);
  const latest = recent.findLast((record) => !isShownToOwner(record))?.sequence ?? news.value;
  const hasNews = wasStale || latest !== news.value;
  await Promise.all([
    channels.refresh(),
    (hasNews || approvals.value.length === 0) && approvals.refresh(),
    hasNews && sessions.refresh(),
    hasNews && components.refresh(),
  ]);
  if (hasNews) news.set(latest);
}

/**
 * Whether the console's own reading could have left it. Where a rule holds what is read, that
 * leaves an approval too.
 * @param {AuditRecord} record
 */
function isShownToOwner(record) {
  const isVerdict = record.event === "hook" || record.event === "approval";
  return isVerdict && SHOWING.test(record.subject);
}
