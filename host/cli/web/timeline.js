// A session's story from the audit: which read raised it, and which rule stopped what.

import { el, fill, icon, listIn } from "./dom.js";
import { labelBadges } from "./levels.js";
import { lineage } from "./lineage.js";
import { Feed, meaningOf } from "./records.js";
import { news, sessions } from "./state.js";
import { clockTime, prose } from "./text.js";
import { actionButton, failure, ifEmpty } from "./widgets.js";

/** @import { Watched } from "./state.js" */
/** @import { AuditRecord, Datum, Session } from "./types.js" */

/** A turn with one tool call leaves about fifteen. */
const PAGE_SIZE = 300;

/**
 * @param {() => string | undefined} sessionId Undefined until the session is stored.
 * @param {Watched<Datum[]>} data
 * @param {AbortSignal} signal
 */
export function timeline(sessionId, data, signal) {
  /** @type {Feed | undefined} */
  let feed;
  const list = el("ol", { class: "steps" });
  const showSteps = listIn(list, step);
  const causes = el("ul", { class: "causes" });
  const showCauses = listIn(causes, (/** @type {string} */ words) => el("li", {}, prose(words)));
  const problem = el("div", { class: "outcome" });
  const everything = el("input", { type: "checkbox", onchange: show });
  const earlier = actionButton("Show earlier", async () => feed?.loadEarlier().then(show), "quiet");

  function show() {
    showSteps(feed?.records.filter((record) => everything.checked || isNotable(record)) ?? []);
    earlier.hidden = !feed?.hasEarlier;
  }

  async function update() {
    const id = sessionId();
    if (!id) return;
    showCauses(causesOf(sessions.value.find((session) => session.id === id)));
    feed ??= new Feed([`--session=${id}`], PAGE_SIZE, signal);
    await feed.loadLatest().then(
      () => fill(problem),
      (error) => fill(problem, failure(error)),
    );
    show();
  }

  show();
  news.watch(update, signal);
  const hint = ifEmpty(
    "timeline",
    "Each read that raises this session, and each rule that stops it, will show here.",
  );
  const scroller = { class: "from-end", tabindex: "0", role: "region", "aria-label": "Steps" };
  return el(
    "aside",
    { class: "timeline", "aria-label": "Timeline" },
    el("header", {}, el("h2", {}, "Timeline"), el("label", {}, everything, "Every check")),
    causes,
    lineage(data, signal),
    el("div", scroller, el("div", {}, earlier, list, hint, problem)),
  );
}

/**
 * Why the session stands as it does, however long ago that came about.
 * @param {Session | undefined} session
 */
function causesOf(session) {
  const raise = session?.history.findLast(({ from, to }) => from.level !== to.level);
  const outside = session?.history.find(({ to }) => to.outside_content);
  const causes = [];
  if (raise) {
    const both = raise === outside ? ", with outside content," : "";
    causes.push(`${raise.to.level}${both} since it ${raise.reason} ${raise.source}.`);
  }
  if (outside && outside !== raise) {
    causes.push(`Outside content since it ${outside.reason} ${outside.source}.`);
  }
  return causes;
}

/**
 * Of the checks that passed, only messages and tool calls are needed to follow the story.
 * @param {AuditRecord} record
 */
function isNotable(record) {
  if (record.event !== "hook" || record.action !== "ALLOW" || record.rule_id) return true;
  return record.hook === "PRE_TOOL_CALL" || record.subject.startsWith("a message on ");
}

/** @param {AuditRecord} record */
function step(record) {
  const { verb, subject, symbol, tone, reason, rule } = meaningOf(record);
  // A session has only one channel.
  const brief = subject.replace(/^a message on channel .*/, "a message");
  const risen = record.event === "taint_raised" ? record.to : undefined;
  const level = (risen ?? record.session?.taint)?.level;
  return el(
    "li",
    { "data-tone": tone, "data-level": level },
    el("span", { class: "marker" }, icon(symbol)),
    el(
      "div",
      {},
      clockTime(record.time),
      el("p", {}, el("strong", {}, verb), " ", prose(brief)),
      risen && el("p", { class: "label" }, labelBadges(risen)),
      rule && el("p", { class: "rule" }, "Rule ", el("code", {}, rule)),
      reason && el("p", { class: "muted" }, prose(reason)),
    ),
  );
}
