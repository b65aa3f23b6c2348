// What writing and the quiz share: moving between clips, keys, and keeping work.
// Users' text only ever enters the page through textContent and value.
"use strict";
const $ = (id) => document.getElementById(id);
const { name: pageName, id: pageId, items, lines } = JSON.parse($("data").textContent);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A message lasts until the next action. That work is not being kept is said for as long as it is so.
function warn(message) {
  if (unstored.size) message += " This browser does not let the page keep your work. Save it before you close or reload the page.";
  $("warning").textContent = message;
  $("warning").hidden = !message;
}

// Each item has its own entry, so two tabs, or a page made again, never undo each other's work.
const unstored = new Map();

function stored(key) {
  try {
    return unstored.has(key) ? unstored.get(key) : JSON.parse(localStorage.getItem(`feint:${key}`));
  } catch {
    return null;
  }
}

function store(key, value) {
  try {
    localStorage.setItem(`feint:${key}`, JSON.stringify(value));
    unstored.delete(key);
  } catch {
    unstored.set(key, value);
    warn("");
  }
}

function download(suffix, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  element("a", { href, download: `${pageName}.${suffix}` }).click();
}

// `lineOf` gives the line that a shown item is saved as, or nothing. The file's other lines stay as they are.
function questionLines(lineOf) {
  const shown = new Map(items.map((item) => [item.line, item]));
  return lines.map(([number, line]) => (shown.has(number) ? lineOf(shown.get(number), line) : line)).filter(Boolean);
}

function saveQuestions(saved, ifNone) {
  saved.length ? download("questions.jsonl", saved.join("\n") + "\n") : warn(`Nothing was saved: ${ifNone}`);
}

let at = Math.min(stored(pageId) ?? 0, items.length); // one past the last item is the summary
let mode;

function draw() {
  const done = items.filter(mode.isDone).length;
  $("count").textContent = `${done} of ${items.length} done`;
  $("bar").style.width = `${(100 * done) / items.length}%`;
  $("work").hidden = at === items.length;
  $("summary").hidden = at < items.length;
  if (at === items.length) return mode.drawSummary();
  $("position").textContent = `${at + 1} / ${items.length}`;
  if ($("video").getAttribute("src") !== items[at].source) $("video").src = items[at].source;
  mode.drawItem(items[at]);
}

function go(to) {
  at = Math.max(0, Math.min(to, items.length));
  store(pageId, at);
  mode.enter?.();
}

// Every click and key comes through here. An open editor is closed by the action, never before it: closing it
// when it loses focus would redraw the page between the press and the release of the button, and lose the click.
function act(action) {
  mode.closeEditor?.();
  warn("");
  action(items[at]);
  draw();
}

function press(key) {
  const shared = {
    ArrowLeft: () => go(at - 1),
    ArrowRight: () => go(at + 1),
    n: () => go([...items, null].findIndex((item) => !item || !mode.isDone(item))),
    r: () => ($("video").currentTime = 0),
    ...mode.pageKeys,
  };
  const action = shared[key] ?? (at < items.length ? mode.itemAction(key) : undefined);
  if (action) act(action);
  return Boolean(action);
}

function start(chosen) {
  mode = chosen;
  document.addEventListener("keydown", (event) => {
    if (event.target.matches("textarea") || event.ctrlKey || event.metaKey || event.altKey) return;
    if ($("editor")) return $("editor").focus(); // while it is open, letters are text wherever the focus has gone
    if (event.target.matches("button") && ["Enter", " "].includes(event.key)) return;
    if (event.repeat && !event.key.startsWith("Arrow")) return; // a held key must not answer many questions
    if (press(event.key.length === 1 ? event.key.toLowerCase() : event.key)) event.preventDefault();
  });
  // The second click of a double click would land on whatever the first one brought up.
  const repeatable = "textarea, video, [data-key=ArrowLeft]";
  document.addEventListener("click", (event) => event.detail > 1 && !event.target.closest(repeatable) && event.stopPropagation(), true);
  for (const button of document.querySelectorAll("button[data-key]")) {
    button.onclick = () => {
      button.blur();
      press(button.dataset.key);
    };
  }
  $("video").onerror = () => warn("The clip cannot be played. Keep the .clips folder beside this page.");
  addEventListener("beforeunload", (event) => unstored.size && event.preventDefault());
  draw();
}
