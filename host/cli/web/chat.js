// A session's page: its level, its conversation and its timeline.

import { run } from "./api.js";
import { requestsOf } from "./approvals.js";
import { composer } from "./composer.js";
import { conversationNamed } from "./conversation.js";
import { el, fill, icon } from "./dom.js";
import { labelBadges, labelOf } from "./levels.js";
import { openPalette } from "./palette.js";
import { addressOf, sessionTitle } from "./routes.js";
import { news, sessions, TERMINAL, Watched } from "./state.js";
import { prose } from "./text.js";
import { timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";
import { confirmed, iconButton, toastFailure } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Datum, Label, View } from "./types.js" */

/** The address of the session that is on the page, if one is. */
export const shownSession = new Watched("");

let lastName = "terminal";

/** @type {View} */
export function chatView(name, signal) {
  lastName = name || lastName;
  const conversation = conversationNamed(lastName);
  conversation.showUntil(signal);

  const working = el("p", { class: "working" }, el("span", { class: "unseen" }, "Working"));
  conversation.busy.watch((isBusy) => working.toggleAttribute("hidden", !isBusy), signal);
  const id = () => conversation.session?.id;
  const requests = requestsOf(id, signal);
  const messages = scroller(conversation.transcript.element, welcome(), requests, working);
  return layout(signal, {
    title: conversation.name,
    address: addressOf("chat", conversation.name),
    label: conversation.label,
    data: conversation.transcript.lineage,
    id,
    reset: () => conversation.send("/new"),
    content: [messages, composer(conversation, () => messages.scrollTo(0, 0), signal)],
  });
}

/**
 * A session by its id. One on another channel can be read here, but not continued.
 * @type {View}
 */
export function sessionView(id, signal) {
  const find = () => sessions.value.find((one) => one.id === id);
  const session = find();
  if (session?.channel === TERMINAL) return chatView(session.conversation, signal);

  const transcript = new Transcript();
  const label = new Watched(/** @type {Label | null} */ (null));
  news.watch(() => {
    const now = find();
    if (JSON.stringify(now && labelOf(now)) !== JSON.stringify(label.value)) {
      label.set(now ? labelOf(now) : null);
    }
    if (now) transcript.load(id);
  }, signal);

  const messages = scroller(
    transcript.element,
    requestsOf(() => id, signal),
  );
  const words = session
    ? `This session can be continued only on \`${session.channel}\`.`
    : "This session was not kept. Its timeline is all that is left of it.";
  return layout(signal, {
    title: session ? sessionTitle(session) : id.slice(0, 8),
    address: addressOf("session", id),
    label,
    data: transcript.lineage,
    id: () => id,
    reset: session && (() => run(["session", "reset", "--", id]).catch(toastFailure)),
    content: [messages, el("p", { class: "read-only" }, prose(words))],
  });
}

/**
 * @param {AbortSignal} signal
 * @param {object} session
 * @param {string} session.title
 * @param {string} session.address
 * @param {Pick<Watched<Label | null>, "watch">} session.label
 * @param {Watched<Datum[]>} session.data
 * @param {() => string | undefined} session.id
 * @param {(() => unknown) | undefined} session.reset
 * @param {Child[]} session.content
 */
function layout(signal, { title, address, label, data, id, reset, content }) {
  shownSession.set(address);
  signal.addEventListener("abort", () => shownSession.set(""));

  const name = [el("span", { class: "clipped" }, title), icon("down")];
  const switcher = { class: "quiet", title: "Switch session", onclick: () => openPalette() };
  const level = el("div", { class: "label", role: "status", "aria-label": "Session level" });
  const toggle = iconButton("Timeline", "timeline", () => {
    toggle.ariaPressed = String(view.classList.toggle("flipped"));
  });
  toggle.classList.add("flip");
  toggle.ariaPressed = "false";

  const header = el(
    "header",
    {},
    el("h1", { tabindex: "-1" }, el("button", switcher, name)),
    level,
    reset && iconButton("Reset session", "reset", async () => (await confirmReset()) && reset()),
    toggle,
  );
  const talk = el("div", { class: "talk" }, content);
  const view = el("div", { class: "chat" }, header, talk, timeline(id, data, signal));
  label.watch((now) => {
    view.dataset.level = now?.level ?? "";
    fill(level, now && labelBadges(now));
  }, signal);
  return view;
}

function confirmReset() {
  const consequence = "It becomes PUBLIC again, and its conversation is deleted. The audit stays.";
  return confirmed("Reset this session?", consequence, "Reset");
}

/** @param {...Child} content */
function scroller(...content) {
  const attributes = { class: "from-end", tabindex: "0", role: "region", "aria-label": "Messages" };
  return el("div", attributes, el("div", {}, content));
}

function welcome() {
  return el(
    "div",
    { class: "if-empty welcome" },
    el("img", { src: "icon.svg", alt: "", width: "52", height: "52" }),
    el("h2", {}, "A clean session"),
    el(
      "p",
      {},
      "It takes the level of the most secret thing it reads, and nothing in it can go anywhere lower.",
    ),
  );
}
