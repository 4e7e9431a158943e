// Markdown, which the gateway parses into trees of text and a few tags.

import { parseMarkdown } from "./api.js";
import { el, fill } from "./dom.js";

/** @import { MarkdownNode } from "./types.js" */

/** @type {(keyof HTMLElementTagNameMap)[]} */
const BLOCKS = ["p", "blockquote", "ul", "ol", "li", "hr", "thead", "tr", "th", "td"];
/** @type {(keyof HTMLElementTagNameMap)[]} */
const TAGS = [...BLOCKS, "code", "em", "strong", "del", "br"];
/** @type {Map<string, keyof HTMLElementTagNameMap>} */
const HEADINGS = new Map([
  ["h1", "h2"],
  ["h2", "h3"],
  ["h3", "h4"],
  ["h4", "h5"],
  ["h5", "h6"],
  ["h6", "h6"],
]);

/** Gathers a transcript into one request, and a stream's chunks into a few. */
const GATHER_MS = 40;
/** In characters, which keeps a request to a modest size. */
const BATCH_LENGTH = 100_000;

/** @type {Map<Element, string>} */
const waiting = new Map();
/** @type {Promise<void> | null} */
let working = null;

/**
 * Shows `text` in `element`, as it is written until its tree comes.
 * @template {Element} Target
 * @param {Target} element
 * @param {string} text
 */
export function showMarkdown(element, text) {
  if (!element.classList.contains("markdown")) fill(element, text);
  waiting.set(element, text);
  working ??= work();
  return element;
}

/** Resolves when no text is left waiting for its tree. */
export async function markdownShown() {
  await working;
}

async function work() {
  while (waiting.size > 0) {
    await new Promise((resolve) => setTimeout(resolve, GATHER_MS));
    const batch = takeBatch();
    const trees = await parseMarkdown(batch.map(([, text]) => text)).catch(() => []);
    for (const [index, [element, text]] of batch.entries()) {
      const tree = trees[index];
      element.classList.toggle("markdown", tree !== undefined);
      fill(element, tree?.map(build) ?? text);
    }
  }
  working = null;
}

function takeBatch() {
  const batch = [];
  let length = 0;
  for (const entry of waiting) {
    length += entry[1].length;
    if (length > BATCH_LENGTH && batch.length > 0) break;
    batch.push(entry);
    waiting.delete(entry[0]);
  }
  return batch;
}

/**
 * @param {MarkdownNode} node
 * @returns {Node | string}
 */
function build(node) {
  if (typeof node === "string") return node;
  const children = node.children?.map(build) ?? [];
  if (node.tag === "a") return link(node.href ?? "", children);
  // These scroll sideways, which a keyboard can only do once they have the focus.
  if (node.tag === "pre" || node.tag === "table") return el(node.tag, { tabindex: "0" }, children);
  const tag = HEADINGS.get(node.tag) ?? TAGS.find((known) => known === node.tag) ?? "span";
  return el(tag, {}, children);
}

/**
 * The model chose both the words and the address, so a link says where it really leads.
 * @param {string} href
 * @param {(Node | string)[]} children
 */
function link(href, children) {
  const url = URL.canParse(href) ? new URL(href) : null;
  if (!url || !["http:", "https:", "mailto:"].includes(url.protocol)) {
    return el("span", {}, children);
  }
  const attributes = { href: url.href, title: url.href, target: "_blank", rel: "noreferrer" };
  const anchor = el("a", attributes, children);
  if (anchor.textContent !== href) anchor.dataset.destination = url.host || url.pathname;
  return anchor;
}
