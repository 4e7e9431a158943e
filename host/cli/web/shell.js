// What surrounds every page: navigation, the sessions, and word of a lost connection.

import { approvalsView } from "./approvals.js";
import { auditView } from "./audit.js";
import { channelsView } from "./channels.js";
import { chatView, sessionView, shownSession } from "./chat.js";
import { awaitsReview, componentsView } from "./components.js";
import { closeConversations } from "./conversation.js";
import { el, fill, icon, listIn } from "./dom.js";
import { levelBars } from "./levels.js";
import { openPalette } from "./palette.js";
import { reviewView } from "./review.js";
import { addressOf, currentRoute, PAGES, sessionAddress, sessionTitle } from "./routes.js";
import { approvals, channels, components, sessions, trouble } from "./state.js";
import { explanation } from "./text.js";
import { switchTheme } from "./theme.js";
import { signOut } from "./token.js";
import { iconButton } from "./widgets.js";

/** @import { Level, View } from "./types.js" */

/** The palette finds the rest. */
const LISTED_SESSIONS = 30;

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["chat", chatView],
  ["session", sessionView],
  ["approvals", approvalsView],
  ["components", (name, signal) => (name ? reviewView : componentsView)(name, signal)],
  ["channels", channelsView],
  ["audit", auditView],
]);

/**
 * @param {(content: HTMLElement) => void} show Puts it on the page.
 * @param {AbortSignal} signal
 */
export function shell(show, signal) {
  const main = el("main", { tabindex: "-1" });
  const skip = el("button", { class: "skip", onclick: () => main.focus() }, "Skip to content");
  const sidebar = el(
    "header",
    { class: "sidebar" },
    el("div", { class: "brand" }, el("img", { src: "icon.svg", alt: "" }), "Triggerfish"),
    pageLinks(signal),
    sessionLinks(signal),
    tools(),
  );
  show(el("div", { class: "shell" }, skip, sidebar, troubleBanner(signal), main));

  let stay = new AbortController();
  function navigate() {
    stay.abort();
    stay = new AbortController();
    const { page, argument } = currentRoute();
    fill(main, (VIEWS.get(page) ?? chatView)(argument, stay.signal));
    // On a touch screen, the focus in a field would bring up the keyboard.
    const field = matchMedia("(pointer: fine)").matches && main.querySelector("[data-first]");
    const first = field || main.querySelector("h1");
    if (first instanceof HTMLElement) first.focus();
    updateTitle();
  }
  navigate();

  approvals.watch(updateTitle, signal);
  addEventListener("hashchange", navigate, { signal });
  addEventListener("keydown", openPaletteOnShortcut, { signal });
  signal.addEventListener("abort", () => {
    stay.abort();
    closeConversations();
  });
}

function currentPage() {
  return PAGES.find(({ page }) => page === currentRoute().page) ?? PAGES[0];
}

function updateTitle() {
  const waiting = approvals.value.length;
  document.title = `${waiting ? `(${waiting}) ` : ""}${currentPage()?.title} · Triggerfish`;
}

/** @param {KeyboardEvent} event */
function openPaletteOnShortcut(event) {
  if (!(event.ctrlKey || event.metaKey) || event.key !== "k") return;
  event.preventDefault();
  // A closed dialog stays in the page until its `close` event, and a key can come before that.
  if (!document.querySelector("dialog[open]")) openPalette();
}

/** @param {AbortSignal} signal */
function pageLinks(signal) {
  const links = PAGES.map((entry) => {
    const count = el("span", { class: "count" });
    const title = el("span", {}, entry.title);
    const link = el("a", { href: addressOf(entry.page) }, icon(entry.symbol), title, count);
    const update = () => {
      const total = needingAttention(entry.page);
      link.ariaCurrent = entry === currentPage() ? "page" : null;
      fill(count, total > 0 && [String(total), el("span", { class: "unseen" }, " to look at")]);
    };
    for (const listing of [approvals, components, channels]) listing.watch(update, signal);
    addEventListener("hashchange", update, { signal });
    return link;
  });
  return el("nav", { class: "pages", "aria-label": "Pages" }, links);
}

/** @param {string} page */
function needingAttention(page) {
  if (page === "approvals") return approvals.value.length;
  if (page === "components") return components.value.filter(awaitsReview).length;
  if (page === "channels") return channels.value.filter(({ state }) => state === "failed").length;
  return 0;
}

/** @param {AbortSignal} signal */
function sessionLinks(signal) {
  const list = el("div");
  const show = listIn(list, sessionLink);
  const update = () => {
    const newest = sessions.value.slice(-LISTED_SESSIONS).reverse();
    show(
      newest.map((one) => ({
        href: sessionAddress(one),
        title: sessionTitle(one),
        level: one.taint,
      })),
    );
    for (const link of list.children) {
      link.ariaCurrent = link.getAttribute("href") === shownSession.value ? "true" : null;
    }
  };
  sessions.watch(update, signal);
  shownSession.watch(update, signal);
  const add = iconButton("New session", "plus", () => openPalette({ isForNewSession: true }));
  const heading = el("div", { class: "heading" }, "Sessions", add);
  return el("nav", { class: "sessions", "aria-label": "Sessions" }, heading, list);
}

/** @param {{ href: string, title: string, level: Level }} session */
function sessionLink({ href, title, level }) {
  const name = el("span", { class: "clipped" }, title);
  const spoken = el("span", { class: "unseen" }, level);
  return el("a", { href, title: level }, name, levelBars(level), spoken);
}

function tools() {
  const keys = el("kbd", {}, /Mac|iP/.test(navigator.platform) ? "⌘K" : "Ctrl K");
  const onclick = () => openPalette();
  return el(
    "div",
    { class: "tools" },
    el("button", { class: "quiet", onclick }, icon("search"), "Go to", keys),
    iconButton("Switch between light and dark", "theme", switchTheme),
    iconButton("Sign out", "leave", signOut),
  );
}

/** @param {AbortSignal} signal */
function troubleBanner(signal) {
  const banner = el("div", { class: "trouble", role: "alert" });
  let shown = "null";
  trouble.watch((error) => {
    // Each change is read aloud.
    if (String(error) !== shown) fill(banner, error !== null && explanation(error));
    shown = String(error);
  }, signal);
  return banner;
}
