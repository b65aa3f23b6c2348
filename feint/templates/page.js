// What writing and the quiz share: moving between clips, keys, and keeping work.
// Users' text only ever enters the page through textContent and value.
"use strict";
const $ = (id) => document.getElementById(id);
const { name: pageName, id: pageId, items } = JSON.parse($("data").textContent);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function warn(message) {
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
    warn("This browser does not let the page keep your work. Save it before you close or reload the page.");
  }
}

function download(suffix, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  element("a", { href, download: `${pageName}.${suffix}` }).click();
}

function downloadQuestions(questions) {
  download("questions.jsonl", questions.map((question) => JSON.stringify(question) + "\n").join(""));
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
  action?.(items[at]);
  return Boolean(action);
}

function start(chosen) {
  mode = chosen;
  document.addEventListener("keydown", (event) => {
    if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("button") && ["Enter", " "].includes(event.key)) return;
    if (event.repeat && !event.key.startsWith("Arrow")) return; // a held key must not answer many questions
    if (press(event.key.length === 1 ? event.key.toLowerCase() : event.key)) event.preventDefault();
  });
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
