const element = (id) => document.getElementById(id);
const [log, scroller, box] = ["log", "scroller", "text"].map(element);
const settings = JSON.parse(element("settings").textContent);
const route = location.pathname.replace(/\/$/, "");

// The page auto-scrolls while the reader is within this many pixels of the end.
const FOLLOWING = 80;
const RECONNECT_WAITS_MS = [1000, 3000, 10000];

// One visit: its secret, what has been said, and the requests that are open.
let visit;

function begin(saved) {
  visit?.ending.abort();
  const bytes = crypto.getRandomValues(new Uint8Array(32));
  visit = {
    secret: saved?.secret ?? Array.from(bytes, (b) => b.toString(16).padStart(2, "0")).join(""),
    messages: saved?.messages ?? [],
    drafts: new Map(),
    ending: new AbortController(),
    lastPost: Promise.resolve(),
    open: 0,
  };
  log.replaceChildren();
  if (settings.greeting) log.append(bubble({ kind: "greeting", html: settings.greeting }));
  log.append(...visit.messages.map(bubble));
  scroller.scrollTop = scroller.scrollHeight;
  showProgress();
  save();
  if (visit.messages.length > 0) converse("");
}

// A browser may deny storage to a frame. The chat then lasts until the page is reloaded.
function load() {
  try {
    return JSON.parse(sessionStorage.getItem(route));
  } catch {
    return null;
  }
}

function save() {
  const { secret, messages } = visit;
  try {
    sessionStorage.setItem(route, JSON.stringify({ secret, messages }));
  } catch {}
}

function bubble({ kind, text = "", html, choices = [] }) {
  const node = document.createElement("div");
  node.className = `message ${kind}`;
  node.dir = "auto";
  // The adapter writes every tag of `html` itself, and escapes all of its text.
  if (html === undefined) node.textContent = text;
  else node.innerHTML = html;
  if (choices.length > 0) {
    const row = node.appendChild(document.createElement("div"));
    row.className = "choices";
    for (const { title, command } of choices) {
      const button = row.appendChild(document.createElement("button"));
      button.textContent = title;
      button.addEventListener("click", () => say(command));
    }
  }
  return node;
}

function following(change) {
  const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  change();
  showProgress();
  if (below < FOLLOWING) scroller.scrollTop = scroller.scrollHeight;
}

function showProgress() {
  element("working").hidden = visit.open === 0 || visit.drafts.size > 0;
}

function add(message) {
  following(() => {
    const draft = visit.drafts.get(message.key);
    visit.drafts.delete(message.key);
    if (draft) draft.replaceWith(bubble(message));
    else log.append(bubble(message));
  });
  visit.messages.push(message);
  save();
}

function extendDraft({ key, text }) {
  following(() => {
    if (!visit.drafts.has(key)) {
      const draft = log.appendChild(bubble({ kind: "draft" }));
      // A screen reader is given the whole reply, once.
      draft.setAttribute("aria-hidden", "true");
      visit.drafts.set(key, draft);
    }
    visit.drafts.get(key).append(text);
  });
}

// Each message waits until the one before has been accepted, which keeps their order.
function post(current, text) {
  const response = current.lastPost.then(() =>
    fetch(`${route}/messages`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ secret: current.secret, text }),
      signal: current.ending.signal,
    }),
  );
  current.lastPost = response.catch(() => {});
  return response;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

// Sends `text` and shows the answer. With no text, it asks for whatever this page has missed.
async function exchange(current, text) {
  const keys = new Set();
  let isAccepted = false;
  try {
    const response = await post(current, text);
    if (!response.ok) {
      const body = await response.json().catch(() => null);
      return { outcome: "unsent", cause: body?.error?.message ?? "Try again in a moment." };
    }
    isAccepted = true;
    for await (const event of events(response)) {
      if (current !== visit) break;
      keys.add(event.key);
      if (event.kind === "chunk") extendDraft(event);
      else if (event.kind !== "working") add(event);
    }
    return { outcome: "ended" };
  } catch {
    return { outcome: isAccepted ? "cut" : "unsent" };
  } finally {
    for (const key of keys) {
      current.drafts.get(key)?.remove();
      current.drafts.delete(key);
    }
  }
}

async function reconnect(current) {
  for (const wait of RECONNECT_WAITS_MS) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    if ((await exchange(current, "")).outcome === "ended") return true;
  }
  return false;
}

async function converse(text) {
  const current = visit;
  const said = current.messages.length;
  following(() => current.open++);
  const { outcome, cause } = await exchange(current, text);
  const isLost = outcome === "cut" && !(await reconnect(current));
  current.open--;
  if (current !== visit) return;
  showProgress();
  if (isLost) {
    add({ kind: "problem", text: "The connection was lost. Reload to look for the answer." });
  } else if (outcome === "unsent" && text) {
    add({ kind: "problem", text: `Not sent. ${cause ?? "Check your connection and try again."}` });
    box.value ||= text;
  } else if (/^[^/]/.test(text) && current.messages.length === said) {
    // Past its rate limit, the gateway warns once and then says nothing.
    add({ kind: "problem", text: "No answer came. Wait a minute, and try again." });
  }
}

function say(text) {
  add({ kind: "own", text });
  scroller.scrollTop = scroller.scrollHeight;
  converse(text);
}

element("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = box.value.trim();
  box.value = "";
  box.focus();
  if (text) say(text);
});

box.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    box.form.requestSubmit();
  }
});

element("restart").addEventListener("click", () => {
  begin(null);
  box.focus();
});

document.title = settings.title;
element("title").textContent = settings.title;
box.maxLength = settings.maxLength;
begin(load());
// In a frame, taking the focus would scroll the page around it.
if (window === window.top) box.focus();
