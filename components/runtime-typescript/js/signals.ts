// A request runs to its end once it is sent, so a signal stops only those not yet made.

import { setTimeout } from "./timers.ts";

const ABORT = Symbol("abort");

export class AbortSignal {
  aborted = false;
  reason: unknown;
  #listeners = new Set<() => void>();

  static timeout(milliseconds: number): AbortSignal {
    const signal = new AbortSignal();
    setTimeout(() => signal[ABORT](new DOMException("it timed out", "TimeoutError")), milliseconds);
    return signal;
  }

  addEventListener(_: "abort", listener: () => void): void {
    this.#listeners.add(listener);
  }

  removeEventListener(_: "abort", listener: () => void): void {
    this.#listeners.delete(listener);
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  [ABORT](reason: unknown): void {
    if (this.aborted) return;
    [this.aborted, this.reason] = [true, reason];
    for (const listener of this.#listeners) listener();
  }
}

export class AbortController {
  readonly signal = new AbortSignal();

  abort(reason: unknown = new DOMException("it was aborted", "AbortError")): void {
    this.signal[ABORT](reason);
  }
}
