// Audit records: fetching them a page at a time, and saying what each means.

import { run } from "./api.js";
import { capitalised } from "./text.js";

/** @import { AuditRecord, Verdict } from "./types.js" */
/** @import { Tone } from "./widgets.js" */

/**
 * @typedef {object} Meaning
 * @property {string} verb
 * @property {string} subject In the host's words, to follow the verb.
 * @property {string} symbol
 * @property {Tone} tone
 * @property {string} [reason]
 * @property {string | null} [rule]
 */

/** @type {Record<Verdict["action"], Pick<Meaning, "verb" | "symbol" | "tone">>} */
const ACTIONS = {
  ALLOW: { verb: "Allowed", symbol: "check", tone: "plain" },
  REDACT: { verb: "Redacted", symbol: "shield", tone: "held" },
  REQUIRE_APPROVAL: { verb: "Held", symbol: "pause", tone: "held" },
  BLOCK: { verb: "Stopped", symbol: "ban", tone: "bad" },
};

const SIDE_REASONS = {
  write_down: "The conversation's level was too high for the call.",
  outside_content: "The conversation had read outside content.",
  inherited_labels: "The call would have stored the conversation's labels.",
  research: "Research holds nothing but its question.",
};

/**
 * @param {AuditRecord} record
 * @returns {Meaning}
 */
export function meaningOf(record) {
  switch (record.event) {
    case "hook": {
      const subject = record.detail ? `${record.subject} (${record.detail})` : record.subject;
      const reason = capitalised(record.message);
      return { ...ACTIONS[record.action], subject, reason, rule: record.rule_id };
    }
    case "taint_raised":
      return { verb: "Raised", subject: `by ${record.source}`, symbol: "up", tone: "level" };
    case "approval": {
      const { subject, outcome } = record;
      if (outcome === "denied" || outcome === "expired")
        return mishap(capitalised(outcome), subject, "cross");
      const reason = outcome === "standing" ? "A standing approval covers it." : undefined;
      return { verb: "Approved", subject, reason, symbol: "check", tone: "good" };
    }
    case "side_session": {
      const subject = `side session ${record.id.slice(0, 8)}, for \`${record.tool}\``;
      return { ...routine("Started", subject, "info"), reason: SIDE_REASONS[record.reason] };
    }
    case "guest_stopped":
      return { ...mishap("Ended", `\`${record.component}\``), reason: capitalised(record.cause) };
    case "tool_failed":
      return mishap("Failed", `in the call to \`${record.tool}\``);
    case "session_reset":
      return routine("Reset", "the session", "reset");
    case "session_expired":
      return routine("Expired", "the idle session", "reset");
    case "audit_expired":
      return routine("Expired", `the oldest ${record.records} records`, "ledger");
    case "adapter_started":
      return routine("Started", `\`${record.component}\``, "box");
    case "owner_action":
      return routine("Owner", `${record.action} ${record.subject}`, "key");
    default: {
      const { event } = /** @type {{ event: string }} */ (record);
      return routine(capitalised(event.replaceAll("_", " ")), "", "info");
    }
  }
}

/** @type {(verb: string, subject: string, symbol?: string) => Meaning} */
const mishap = (verb, subject, symbol = "alert") => ({ verb, subject, symbol, tone: "bad" });

/** @type {(verb: string, subject: string, symbol: string) => Meaning} */
const routine = (verb, subject, symbol) => ({ verb, subject, symbol, tone: "plain" });

/** The latest records that match a filter, with no gap among them. */
export class Feed {
  /** @type {AuditRecord[]} Oldest first. */
  records = [];
  hasEarlier = false;
  #filter;
  #pageSize;
  #signal;

  /**
   * @param {string[]} filter Options for `audit tail`.
   * @param {number} pageSize
   * @param {AbortSignal} signal
   */
  constructor(filter, pageSize, signal) {
    this.#filter = filter;
    this.#pageSize = pageSize;
    this.#signal = signal;
  }

  async loadLatest() {
    const page = await this.#page();
    const known = this.records.at(-1)?.sequence ?? 0;
    if (page.some(({ sequence }) => sequence <= known)) {
      this.records = [...this.records, ...page.filter(({ sequence }) => sequence > known)];
    } else {
      this.records = page;
      this.hasEarlier = page.length === this.#pageSize;
    }
  }

  async loadEarlier() {
    const [first] = this.records;
    if (!first) return;
    const page = await this.#page(`--before=${first.sequence}`);
    if (this.records[0] !== first) return;
    this.records = [...page, ...this.records];
    this.hasEarlier = page.length === this.#pageSize;
  }

  /**
   * @param {string[]} options
   * @returns {Promise<AuditRecord[]>}
   */
  #page(...options) {
    const args = ["audit", "tail", `--count=${this.#pageSize}`, ...this.#filter, ...options];
    return run(args, { signal: this.#signal });
  }
}
