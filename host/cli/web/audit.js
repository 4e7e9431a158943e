// The audit log: searched, paged and verified.

import { run } from "./api.js";
import { el, fill, icon, listIn } from "./dom.js";
import { labelBadges, levelBars } from "./levels.js";
import { Feed, meaningOf } from "./records.js";
import { addressOf, sessionTitle } from "./routes.js";
import { news, sessions } from "./state.js";
import { capitalised, clockTime, prose } from "./text.js";
import { actionButton, badge, callout, failure, ifEmpty, page } from "./widgets.js";

/** @import { AuditRecord, View } from "./types.js" */

const PAGE_SIZE = 100;
const TYPING_PAUSE_MS = 200;

/** The page's word for a kind of record, and the log's own. */
const KINDS = new Map([
  ["Stopped", "BLOCK"],
  ["Held", "REQUIRE_APPROVAL"],
  ["Raised", "taint raised"],
  ["Secrets", "SECRET_ACCESS"],
]);

/** @type {View} */
export function auditView(_, signal) {
  let searching = new AbortController();
  let typing = 0;
  /** @type {Feed} */
  let feed;

  const list = el("ol", { class: "records rows", "aria-label": "Records" });
  const showRows = listIn(list, row);
  const total = el("p", { class: "muted", role: "status" });
  const verdict = el("div", { class: "outcome", role: "status" });
  const earlier = actionButton("Show earlier", () => feed.loadEarlier().then(show));
  const field = el("input", {
    type: "search",
    "aria-label": "Search the audit",
    placeholder: "Tool, rule, service or user",
    "data-first": true,
    oninput: () => {
      clearTimeout(typing);
      typing = setTimeout(() => search(field.value), TYPING_PAUSE_MS);
    },
  });
  const shortcuts = ["", ...KINDS.keys()].map((value) =>
    el("button", { class: "chip", value, onclick: () => search(value) }, value || "Everything"),
  );

  /** @param {string} text */
  function search(text) {
    const kind = capitalised(text.trim().toLowerCase());
    const wanted = KINDS.get(kind) ?? text.trim();
    if (field.value !== text) field.value = text;
    for (const shortcut of shortcuts) shortcut.ariaPressed = String(shortcut.value === kind);
    searching.abort();
    searching = new AbortController();
    feed = new Feed(wanted ? [`--search=${wanted}`] : [], PAGE_SIZE, searching.signal);
    // A search may walk the whole log, so only the unfiltered list follows it live.
    if (wanted) load(searching.signal);
    else news.watch(() => load(searching.signal), searching.signal);
  }

  /** @param {AbortSignal} superseded */
  function load(superseded) {
    feed.loadLatest().then(
      () => superseded.aborted || show(),
      (error) => superseded.aborted || fill(verdict, failure(error)),
    );
  }

  function show() {
    const { records, hasEarlier } = feed;
    showRows(records.toReversed());
    list.ariaBusy = null;
    earlier.hidden = !hasEarlier;
    const count = `${records.length} ${records.length === 1 ? "record" : "records"}`;
    fill(total, hasEarlier ? `The latest ${count}` : count);
  }

  async function verify() {
    fill(verdict, await run(["audit", "verify"]).then(intact, failure));
  }

  list.ariaBusy = "true";
  earlier.hidden = true;
  search("");
  signal.addEventListener("abort", () => {
    clearTimeout(typing);
    searching.abort();
  });
  return page(
    "Audit",
    "Every decision, in a keyed hash chain. No record holds a message, an argument or a secret.",
    el(
      "div",
      { class: "toolbar" },
      el("search", {}, icon("search"), field),
      actionButton([icon("shield"), "Verify the chain"], verify),
    ),
    verdict,
    el("div", { class: "toolbar" }, shortcuts, total),
    list,
    ifEmpty("search", "No record matches."),
    earlier,
  );
}

/** @param {{ records: number }} verification */
function intact({ records }) {
  const words = `The chain is intact: none of its ${records} records was edited, removed or reordered.`;
  return callout("good", "check", words);
}

/** @param {AuditRecord} record */
function row(record) {
  const { verb, subject, tone, rule, reason } = meaningOf(record);
  const risen = record.event === "taint_raised" ? record.to : undefined;
  const { session } = record;
  const known = sessions.value.find(({ id }) => id === session?.id);
  const name = known ? sessionTitle(known) : session?.id.slice(0, 8);
  const level = (risen ?? session?.taint)?.level;

  const summary = el(
    "summary",
    { "data-level": level },
    clockTime(record.time),
    badge(tone, verb),
    el("span", { class: "subject" }, prose(subject), rule && [", by rule ", el("code", {}, rule)]),
    el(
      "span",
      { class: "whose", title: level },
      el("span", { class: "clipped" }, name),
      level && levelBars(level),
    ),
  );
  const details = el("details", {}, summary);
  const expand = () => {
    const body = el(
      "div",
      { class: "record" },
      risen && el("p", { class: "label" }, labelBadges(risen)),
      reason && el("p", {}, prose(reason)),
      el("pre", {}, JSON.stringify(record, null, 2)),
      session && el("a", { href: addressOf("session", session.id) }, "Open its session"),
    );
    details.append(body);
  };
  details.addEventListener("toggle", expand, { once: true });
  return el("li", {}, details);
}
