// Addresses within the page, of the form `#/PAGE/ARGUMENT`.

import { TERMINAL } from "./state.js";

/** @import { Session } from "./types.js" */

export const PAGES = [
  { page: "chat", title: "Chat", symbol: "chat" },
  { page: "approvals", title: "Approvals", symbol: "shield" },
  { page: "components", title: "Components", symbol: "box" },
  { page: "channels", title: "Channels", symbol: "signal" },
  { page: "audit", title: "Audit", symbol: "ledger" },
];

/**
 * @param {string} page
 * @param {string} [argument]
 */
export function addressOf(page, argument) {
  return argument ? `#/${page}/${encodeURIComponent(argument)}` : `#/${page}`;
}

/** @param {Session} session */
export function sessionAddress({ channel, conversation, id }) {
  return channel === TERMINAL ? addressOf("chat", conversation) : addressOf("session", id);
}

/** @param {Session} session */
export function sessionTitle({ channel, conversation, user }) {
  return channel === TERMINAL ? conversation : `${user} on ${channel}`;
}

export function currentRoute() {
  const [, page = "chat", argument = ""] = location.hash.split("/");
  try {
    return { page, argument: decodeURIComponent(argument) };
  } catch {
    return { page, argument };
  }
}
