// Putting the gateway's words, times and JSON on the page.

import { el } from "./dom.js";

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];
const RELATIVE = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** A string, an empty pair of brackets, a punctuation mark or a run of white space. */
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g;
/** Deeper nesting is not indented further, or a small text could become a huge one. */
const DEEPEST_INDENT = 12;

/**
 * The host's words, with the names that it puts in backticks set as code.
 * @param {string} text
 */
export function prose(text) {
  const pieces = text.split(/`([\w .:/-]+)`/);
  return pieces.map((piece, index) => (index % 2 ? el("code", {}, piece) : piece));
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {unknown} error */
export function explanation(error) {
  return prose(capitalised(error instanceof Error ? error.message : String(error)));
}

/**
 * Indents JSON, and leaves any other text alone. It changes only white space: parsing and
 * printing would round large numbers, and so show something other than what is approved.
 * @param {string} text
 */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  /** @param {number} step */
  const newLine = (step) => {
    depth += step;
    return `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  };
  return text.replace(JSON_TOKEN, (token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    return token === ":" ? ": " : token.trim();
  });
}

/**
 * The time of day, with the date unless that is today.
 * @param {string} time
 */
export function clockTime(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${DAY.format(date)} `;
  return el("time", { datetime: time, title: date.toLocaleString() }, day + CLOCK.format(date));
}

/**
 * Such as "in 4 minutes". `updateRelativeTimes` keeps it true.
 * @param {string} time
 */
export function relativeTime(time) {
  const title = new Date(time).toLocaleString();
  return el("time", { class: "relative", datetime: time, title }, fromNow(time));
}

export function updateRelativeTimes() {
  for (const element of document.querySelectorAll("time.relative")) {
    const words = fromNow(element.getAttribute("datetime") ?? "");
    if (element.textContent !== words) element.textContent = words;
  }
}

/** @param {string} time */
function fromNow(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
  if (unit === "second" && !(seconds >= 1)) return "just now";
  return RELATIVE.format(Math.round(seconds / size), unit);
}
