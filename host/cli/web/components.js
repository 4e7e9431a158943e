// Every component, with those that await review first.

import { el, listIn } from "./dom.js";
import { levelBadge } from "./levels.js";
import { addressOf } from "./routes.js";
import { components } from "./state.js";
import { prose } from "./text.js";
import { badge, page, section } from "./widgets.js";

/** @import { Component, View } from "./types.js" */

const GROUPS = Object.entries({
  review: "Awaiting review",
  damaged: "Damaged",
  plugin: "Plugins",
  channel: "Channels",
  provider: "Model providers",
  storage: "Storage",
  runtime: "Runtimes",
});

/** @param {Component} component */
export function awaitsReview({ bundled, status, kind }) {
  return !bundled && status === "UNTRUSTED" && kind !== null;
}

/** @param {Component} component */
export function standingBadge(component) {
  const { status, classification, bundled, kind } = component;
  if (status === "BLOCKED") return badge("bad", "BLOCKED");
  if (!classification) return badge(awaitsReview(component) ? "held" : "plain", "UNTRUSTED");
  // A bundled adapter takes its level from the config.
  const hasOwnLevel = !bundled || kind === "plugin" || classification !== "RESTRICTED";
  return hasOwnLevel ? levelBadge(classification) : badge("plain", "Bundled");
}

/** @type {View} */
export function componentsView(_, signal) {
  const groups = GROUPS.map(([key, title]) => {
    const list = el("ul", { class: "tiles" });
    const [show, group] = [listIn(list, tile), section(title, list)];
    components.watch((all) => {
      const members = all.filter((component) => groupOf(component) === key);
      show(members);
      group.hidden = members.length === 0;
    }, signal);
    return group;
  });
  const lead = "Each runs in a sandbox with only what it was granted. Yours run once classified.";
  return page("Components", lead, groups);
}

/** @param {Component} component */
function groupOf(component) {
  return awaitsReview(component) ? "review" : (component.kind ?? "damaged");
}

/** @param {Component} component */
function tile(component) {
  const { name, description } = component;
  const title = el("div", { class: "title" }, el("h3", {}, name), standingBadge(component));
  const attributes = { class: "card", href: addressOf("components", name) };
  return el("li", {}, el("a", attributes, title, el("p", { class: "muted" }, prose(description))));
}
