// What a session has read that restricts it, and where that may have gone.

import { el, listIn } from "./dom.js";
import { CLEAN, isRise, labelBadges } from "./levels.js";
import { capitalised, prose } from "./text.js";

/** @import { Watched } from "./state.js" */
/** @import { Datum } from "./types.js" */

/**
 * @param {Watched<Datum[]>} data
 * @param {AbortSignal} signal
 */
export function lineage(data, signal) {
  const list = el("ul");
  const title = "What it read";
  const attributes = { class: "lineage", tabindex: "0", "aria-label": title };
  const section = el("section", attributes, el("h3", {}, title), list);
  const show = listIn(list, entry);
  data.watch((all) => {
    show(firstOfEach(all.filter((datum) => isRise(CLEAN, datum))));
    section.hidden = !list.hasChildNodes();
  }, signal);
  return section;
}

/**
 * The first reading of a source has gone everywhere that the later ones have.
 * @param {Datum[]} data
 */
function firstOfEach(data) {
  /** @type {Map<string, Datum>} */
  const first = new Map();
  for (const datum of data) {
    const key = JSON.stringify([datum.source, datum.level, datum.outside_content]);
    if (!first.has(key)) first.set(key, datum);
  }
  return [...first.values()];
}

/** @param {Datum} datum */
function entry(datum) {
  const places = datum.went_to.join(", ");
  return el(
    "li",
    {},
    el("p", {}, prose(capitalised(datum.source))),
    el("p", { class: "label" }, labelBadges(datum)),
    el("p", { class: "muted" }, prose(places ? `May have gone to ${places}` : "Has gone nowhere")),
  );
}
