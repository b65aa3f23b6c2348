// Writing questions: accept, edit or add counterfactuals.
let selected = 0;
let editing = null; // while an option is being typed into, what it was before

const wordsOf = (text) => text.split(/\s+/).filter(Boolean);
const plain = (text) => wordsOf(text.toLowerCase().replace(/[.,!?]/g, " ")).join(" ");

// A file that this page saved says where each counterfactual came from, and comes back as it was left.
function workOn(item) {
  const fresh = [...item.counterfactuals, ...item.suggestions].map((text, index) => {
    return { text, suggested: text, kept: item.origins.length > 0, origin: item.origins[index] };
  });
  return stored(item.key) ?? earlierWork(item) ?? { options: fresh, done: item.origins.length > 0, skipped: false };
}

// Version 0.1 kept work by clip and caption alone. It is this file's if it began from the same counterfactuals.
function earlierWork(item) {
  const work = item.origins.length ? null : stored(item.earlier_key);
  return item.counterfactuals.every((text, index) => work?.options[index]?.suggested === text) ? work : null;
}

function change(item, edit) {
  const work = workOn(item);
  edit(work);
  store(item.key, work);
}

// Why an option cannot be a counterfactual, or nothing.
function objection(item, options, index) {
  const text = plain(options[index].text);
  if (!text) return "empty";
  if (text === plain(item.caption)) return "same as the true caption";
  if (item.truths.some((truth) => plain(truth) === text)) return "also true of this clip";
  return options.slice(0, index).some((other) => other.kept && plain(other.text) === text) ? "repeated" : "";
}

function originOf({ text, suggested, origin }) {
  if (!suggested || origin === "written") return "written";
  return text === suggested ? (origin ?? "accepted") : "edited";
}

function keptOptions(item) {
  const { options, skipped } = workOn(item);
  return skipped ? [] : options.filter((option, index) => option.kept && !objection(item, options, index));
}

function savedLine(item, line) {
  const kept = keptOptions(item), question = JSON.parse(line);
  const edited = { ...question, counterfactual: kept.map((option) => option.text.trim()), origin: kept.map(originOf) };
  return kept.length > 0 && (JSON.stringify(edited) === JSON.stringify(question) ? line : JSON.stringify(edited));
}

// The characters of `text` between the words that it shares with `caption` at either end.
function changedRange(text, caption) {
  const words = [...text.matchAll(/\S+/g)], others = wordsOf(caption);
  let first = 0, last = words.length - 1;
  while (first <= last && words[first][0] === others[first]) first++;
  while (first <= last && words[last][0] === others.at(last - words.length)) last--;
  return first > last ? null : [words[first].index, words[last].index + words[last][0].length];
}

function highlighted(text, caption) {
  const range = changedRange(text, caption);
  if (!range) return element("span", {}, text);
  return element("span", {}, text.slice(0, range[0]), element("mark", {}, text.slice(...range)), text.slice(range[1]));
}

// Keeping anything takes back a skip.
function setOption(item, index, changes) {
  change(item, (work) => {
    if (Object.assign(work.options[index], changes).kept) work.skipped = false;
  });
}

function toggle(item, index) {
  const { options, skipped } = workOn(item);
  if (!options[index]) return;
  selected = index;
  setOption(item, index, { kept: skipped || !options[index].kept });
}

function edit(item, index) {
  const option = workOn(item).options[index];
  if (option) [selected, editing] = [index, option];
}

// What was typed is stored already. A row that was added and never typed into is dropped.
function closeEditor() {
  if (!editing) return;
  editing = null;
  const item = items[at], { options } = workOn(item), last = options.at(-1);
  if (!last.suggested && last.text === item.caption) change(item, (work) => work.options.pop());
  select(item, 0);
}

function editor(item, index, text) {
  const box = element("textarea", { id: "editor", value: text, rows: 1, ariaLabel: "Counterfactual" });
  box.oninput = () => {
    setOption(item, index, { text: box.value.replace(/\s*\n\s*/g, " "), kept: true });
    fit(box);
  };
  box.onkeydown = (event) => {
    const changes = { Enter: { kept: true }, Tab: {}, Escape: editing }[event.key];
    if (!changes || event.isComposing) return;
    event.preventDefault();
    setOption(item, index, changes);
    act(() => {});
  };
  return box;
}

function fit(box) {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

// Typing replaces the words that were changed, or else the caption's action.
function openEditor(item, box) {
  const action = Math.max(0, item.caption.indexOf(item.action, item.action_start));
  fit(box);
  box.focus();
  box.setSelectionRange(...(changedRange(box.value, item.caption) ?? [action, action + item.action.length]));
}

function select(item, step) {
  selected = Math.max(0, Math.min(selected + step, workOn(item).options.length - 1));
}

const itemKeys = {
  ArrowUp: (item) => select(item, -1),
  ArrowDown: (item) => select(item, 1),
  " ": (item) => toggle(item, selected),
  e: (item) => edit(item, selected),
  w(item) {
    change(item, (work) => work.options.push({ text: item.caption, suggested: "", kept: false }));
    edit(item, workOn(item).options.length - 1);
  },
  x(item) {
    change(item, (work) => (work.skipped = !work.skipped));
    if (workOn(item).skipped) go(at + 1);
  },
  Enter(item) {
    change(item, (work) => Object.assign(work, { done: true, skipped: false }));
    go(at + 1);
  },
};

addEventListener("resize", () => editing && fit($("editor")));

start({
  isDone(item) {
    const { done, skipped } = workOn(item);
    return done || skipped;
  },
  enter: () => (selected = 0),
  closeEditor,
  pageKeys: { s: () => saveQuestions(questionLines(savedLine), "no counterfactual has been kept or written.") },
  itemAction: (key) => (/^[1-9]$/.test(key) ? (item) => toggle(item, key - 1) : itemKeys[key]),
  drawItem(item) {
    const { options, skipped } = workOn(item);
    $("clip").textContent = item.clip;
    $("caption").textContent = item.caption;
    $("skip").textContent = skipped ? "Undo skip" : "Skip";
    $("options").className = skipped ? "skipped" : "";
    const rows = options.map((option, index) => {
      const row = element("li", {}, element("kbd", {}, index + 1));
      row.classList.toggle("current", index === selected);
      if (editing && index === selected) {
        row.append(editor(item, index, option.text), element("small", {}, "Enter keeps, Esc undoes"));
        return row;
      }
      const problem = objection(item, options, index), button = element("button", {}, problem || "edit");
      row.classList.toggle("chosen", option.kept && !problem);
      row.onclick = (event) => act(() => (event.target === button ? edit : toggle)(item, index));
      row.append(highlighted(option.text, item.caption), button);
      return row;
    });
    $("options").replaceChildren(...rows);
    if (editing) openEditor(item, $("editor"));
  },
  drawSummary() {
    const saved = questionLines(savedLine), origins = saved.flatMap((line) => JSON.parse(line).origin);
    const counts = ["written", "edited", "accepted"].map((kind) => `${origins.filter((o) => o === kind).length} ${kind}`);
    $("figure").textContent = saved.length;
    $("detail").textContent = `Counterfactuals: ${counts.join(", ")}. Save the file, then give it to feint eval, or to feint review --quiz for a second person to check.`;
  },
});
