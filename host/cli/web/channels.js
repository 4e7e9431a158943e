// How each channel is doing, pairing with one, and the notifications that wait.

import { run } from "./api.js";
import { el, listIn } from "./dom.js";
import { levelBadge } from "./levels.js";
import { showMarkdown } from "./markdown.js";
import { channels, Listing, TERMINAL } from "./state.js";
import { capitalised, prose, relativeTime } from "./text.js";
import {
  actionButton,
  badge,
  callout,
  ifEmpty,
  openDialog,
  page,
  section,
  toastFailure,
} from "./widgets.js";

/** @import { Channel, PendingNotification, View } from "./types.js" */

const STATE_TONES = /** @type {const} */ ({
  connected: "good",
  connecting: "held",
  standby: "held",
  failed: "bad",
  stopped: "plain",
});

/** @type {View} */
export function channelsView(_, signal) {
  const configured = el("ul", { class: "tiles" });
  channels.watch(listIn(configured, tile), signal);

  /** @type {Listing<PendingNotification>} */
  const notifications = new Listing("notification", "list");
  const pending = el("ul", { class: "rows" });
  /** @param {PendingNotification} one */
  const row = (one) => notification(one, () => notifications.refresh());
  notifications.watch(listIn(pending, row), signal);
  // Each reading of them is audited, so they are not followed.
  notifications.refresh().catch(toastFailure);

  const none =
    "No channel is configured. Add one to `triggerfish.toml`, and run `triggerfish serve`.";
  return page(
    "Channels",
    "Where people reach the agent. Each is sent nothing above its level.",
    section("Configured", configured, ifEmpty("signal", prose(none))),
    section("Pending notifications", pending, ifEmpty("bell", "None is waiting.")),
  );
}

/** @param {Channel} channel */
function tile({ name, component, classification, state, since, last_error, url }) {
  /** @type {(term: string, value: Node | string | null) => HTMLElement[]} */
  const entry = (term, value) => (value ? [el("dt", {}, term), el("dd", {}, value)] : []);
  const standing = badge(STATE_TONES[state], el("span", { class: "dot" }), capitalised(state));
  return el(
    "li",
    { class: "card" },
    el("div", { class: "title" }, el("h3", {}, name), standing),
    el(
      "dl",
      {},
      entry("Level", levelBadge(classification)),
      entry("Component", component),
      entry("Since", since && relativeTime(since)),
      entry("Address", url),
    ),
    last_error &&
      callout(
        state === "connected" ? "plain" : "bad",
        "alert",
        el("p", {}, prose(capitalised(last_error.message))),
        el("p", { class: "muted" }, "Last error, ", relativeTime(last_error.time)),
      ),
    name !== TERMINAL &&
      el(
        "div",
        { class: "actions" },
        actionButton("Pair", () => pair(name)),
      ),
  );
}

/** @param {string} name */
async function pair(name) {
  const { command, expires_in_seconds } = await run(["channel", "pair", "--", name]);
  const expires = new Date(Date.now() + expires_in_seconds * 1000).toISOString();
  const close = el("button", { onclick: () => dialog.close() }, "Close");
  const content = el(
    "div",
    { class: "question" },
    el("h2", {}, `Pair with ${name}`),
    el(
      "p",
      { class: "muted" },
      "Send this to the agent there, in a direct chat. Whoever sends it is known as the owner.",
    ),
    el("pre", { class: "pairing" }, command),
    el("p", { class: "muted" }, "It works once, and expires ", relativeTime(expires), "."),
    el("div", { class: "actions" }, close),
  );
  const dialog = openDialog(`Pair with ${name}`, content);
}

/**
 * @param {PendingNotification} notification
 * @param {() => Promise<void>} onDismissed
 */
function notification({ id, message, priority, created, level }, onDismissed) {
  const words =
    message === null
      ? el("p", { class: "muted" }, "The console may not be shown it.")
      : showMarkdown(el("div", { class: "reply", dir: "auto" }), message);
  const about = el(
    "p",
    { class: "label muted" },
    badge(priority === "critical" ? "bad" : "plain", capitalised(priority)),
    levelBadge(level),
    relativeTime(created),
  );
  const dismiss = actionButton("Dismiss", () =>
    run(["notification", "ack", "--", id]).then(onDismissed),
  );
  return el("li", { class: "row" }, el("div", {}, about, words), dismiss);
}
