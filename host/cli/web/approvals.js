// What waits for the owner's word, and the answers that were given for good.

import { run } from "./api.js";
import { el, listIn } from "./dom.js";
import { labelBadges, labelOf } from "./levels.js";
import { sessionAddress, sessionTitle } from "./routes.js";
import { approvals, Listing, news, sessions } from "./state.js";
import { indented, prose, relativeTime } from "./text.js";
import { actionButton, callout, ifEmpty, page, section, toast, toastFailure } from "./widgets.js";

/** @import { Approval, ApprovalRule, Session, View } from "./types.js" */

/** @type {View} */
export function approvalsView(_, signal) {
  const waiting = el("ul", { class: "cards" });
  const showWaiting = listIn(waiting, request);
  const update = () => {
    /** @param {Approval} approval */
    const sessionOf = (approval) => sessions.value.find(({ id }) => id === approval.session);
    showWaiting(approvals.value.map((approval) => ({ approval, session: sessionOf(approval) })));
  };
  approvals.watch(update, signal);
  sessions.watch(update, signal);

  /** @type {Listing<ApprovalRule>} */
  const rules = new Listing("approval", "rules");
  const standing = el("ul", { class: "rows" });
  rules.watch(listIn(standing, rule), signal);
  news.watch(() => rules.refresh().catch(toastFailure), signal);

  return page(
    "Approvals",
    "The gateway words each request from the real tool and arguments. No answer overrides a level.",
    section("Waiting", waiting, ifEmpty("shield", "Nothing is waiting.")),
    section(
      "Standing approvals",
      standing,
      ifEmpty("key", "None. Answering “Always” makes one, for that tool and destination."),
    ),
  );
}

/**
 * The requests that one session is waiting on, to be answered on its own page.
 * @param {() => string | undefined} sessionId
 * @param {AbortSignal} signal
 */
export function requestsOf(sessionId, signal) {
  const list = el("ul", { class: "cards", "aria-label": "Waiting", "aria-live": "polite" });
  const show = listIn(list, request);
  const update = () => {
    const own = approvals.value.filter(({ session }) => session === sessionId());
    show(own.map((approval) => ({ approval })));
  };
  approvals.watch(update, signal);
  sessions.watch(update, signal);
  return list;
}

/** @param {Approval} approval */
function details({ subject, grounds, content, wording, always }) {
  return [
    !wording && el("p", {}, el("strong", {}, "Approval is needed for ", prose(subject))),
    content === null
      ? el("p", { class: "muted" }, "The console may not be shown what would go ahead.")
      : el("pre", {}, wording ? `Approval is needed ${wording}` : indented(content)),
    el("p", { class: "lines muted" }, prose(grounds)),
    always && el("p", { class: "muted" }, "“Always” approves ", prose(always), "."),
  ];
}

/** @param {Approval} approval */
function expiry({ expires }) {
  // A countdown would otherwise be read aloud each second.
  return el("span", { class: "muted", "aria-live": "off" }, "Expires ", relativeTime(expires));
}

/** @param {{ approval: Approval, session?: Session }} waiting With its session, if that is to be named. */
function request({ approval, session }) {
  /** @type {(outcome: string, ...args: string[]) => () => Promise<void>} */
  const answer =
    (outcome, ...args) =>
    async () => {
      await run(["approval", ...args, "--", String(approval.id)]);
      toast(callout("good", "check", outcome));
    };
  const boxes = Array.from({ length: approval.calls > 1 ? approval.calls : 0 }, () =>
    el("input", { type: "checkbox", checked: true }),
  );
  const approve = () => {
    const leftOut = boxes.flatMap((box, index) => (box.checked ? [] : [`--without=${index + 1}`]));
    return answer("Approved, this once.", "approve", ...leftOut)();
  };
  const actions = el(
    "div",
    { class: "actions" },
    ...boxes.map((box, index) => el("label", {}, box, ` Call ${index + 1}`)),
    actionButton("Approve", approve, "primary"),
    actionButton("Deny", answer("Denied.", "deny")),
    approval.always &&
      actionButton("Always", answer("Approved from now on.", "approve", "--always")),
    expiry(approval),
  );
  return el(
    "li",
    { class: "card request" },
    session && origin(session),
    details(approval),
    actions,
  );
}

/** @param {Session} session */
function origin(session) {
  const link = el("a", { href: sessionAddress(session) }, sessionTitle(session));
  return el("p", { class: "label" }, link, labelBadges(labelOf(session)));
}

/** @param {ApprovalRule} rule */
function rule({ id, user, tool, destinations, created }) {
  const where = destinations.length > 0 && ` to ${destinations.join(", ")}`;
  const words = el(
    "div",
    {},
    el("p", {}, el("code", {}, tool), where && prose(where)),
    el("p", { class: "muted" }, `For ${user}, made `, relativeTime(created)),
  );
  const revoke = actionButton("Revoke", () => run(["approval", "revoke", "--", String(id)]));
  return el("li", { class: "row" }, words, revoke);
}
