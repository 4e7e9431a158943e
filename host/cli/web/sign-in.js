// The page for whoever has no token, or one that the gateway does not accept.

import { el, fill } from "./dom.js";
import { storeToken } from "./token.js";
import { failure } from "./widgets.js";

const REFUSED = "that token was not accepted; run `triggerfish console` for a fresh link";

/**
 * @param {boolean} wasRefused
 * @param {() => void} onToken
 */
export function signInPage(wasRefused, onToken) {
  const field = el("input", { id: "token", type: "password", autocomplete: "off", required: true });
  const problem = el("div", { class: "outcome" }, wasRefused && failure(REFUSED));

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    if (storeToken(field.value)) onToken();
    else fill(problem, failure("that is neither a link nor a token; paste the whole link"));
  }

  const form = el(
    "form",
    { class: "card", onsubmit },
    el("img", { src: "icon.svg", alt: "", width: "52", height: "52" }),
    el("h1", {}, "Sign in to Triggerfish"),
    el("p", { class: "muted" }, "Run this where the gateway lives, and open the link it prints."),
    el("pre", {}, "triggerfish console"),
    el("label", { for: "token" }, "Or paste the link or its token"),
    field,
    problem,
    el("button", { class: "primary" }, "Sign in"),
  );
  return el("main", { class: "sign-in" }, form);
}
