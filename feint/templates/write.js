// Writing questions: accept, edit or add counterfactuals.
let selected = 0;
let editing = null; // while an option is being typed into, what it was before

const wordsOf = (text) => text.split(/\s+/).filter(Boolean);
const plain = (text) => wordsOf(text.toLowerCase().replace(/[.,!?]/g, " ")).join(" ");

function workOn(item) {
  const options = item.suggestions.map((text) => ({ text, suggested: text, kept: false }));
  return stored(item.key) ?? { options, done: false, skipped: false };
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
  if (text === plain(item.question.caption)) return "same as the true caption";
  return options.slice(0, index).some((other) => other.kept && plain(other.text) === text) ? "repeated" : "";
}

function questions() {
  return items.flatMap((item) => {
    const { options, skipped } = workOn(item);
    const kept = options.filter((option, index) => option.kept && !objection(item, options, index));
    const counterfactual = kept.map((option) => option.text.trim());
    const origin = kept.map(({ text, suggested }) => (!suggested ? "written" : text === suggested ? "accepted" : "edited"));
    return kept.length && !skipped ? [{ ...item.question, counterfactual, origin }] : [];
  });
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

function toggle(item, index) {
  if (!workOn(item).options[index]) return;
  selected = index;
  change(item, (work) => (work.options[index].kept = !work.options[index].kept));
  draw();
}

function edit(item, index) {
  const option = workOn(item).options[index];
  if (!option) return;
  [selected, editing] = [index, option];
  draw();
  const input = document.querySelector("input"), { caption } = item.question;
  const action = caption.indexOf(item.action, item.action_start);
  input.focus();
  input.setSelectionRange(...(changedRange(option.text, caption) ?? [action, action + item.action.length]));
}

function editor(item, index, text) {
  const input = element("input", { value: text, ariaLabel: "Counterfactual" });
  const finish = (option) => {
    input.onblur = null;
    editing = null;
    const unused = !option.suggested && option.text === item.question.caption;
    change(item, (work) => work.options.splice(index, 1, ...(unused ? [] : [option])));
    draw();
  };
  input.oninput = () => change(item, (work) => Object.assign(work.options[index], { text: input.value, kept: true }));
  input.onblur = () => document.hasFocus() && finish(workOn(item).options[index]);
  input.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) finish({ ...workOn(item).options[index], kept: true });
    if (event.key === "Escape") finish(editing);
  };
  return input;
}

function select(item, step) {
  selected = Math.max(0, Math.min(selected + step, workOn(item).options.length - 1));
  draw();
}

const itemKeys = {
  ArrowUp: (item) => select(item, -1),
  ArrowDown: (item) => select(item, 1),
  " ": (item) => toggle(item, selected),
  e: (item) => edit(item, selected),
  w(item) {
    change(item, (work) => work.options.push({ text: item.question.caption, suggested: "", kept: false }));
    edit(item, workOn(item).options.length - 1);
  },
  x(item) {
    change(item, (work) => (work.skipped = !work.skipped));
    workOn(item).skipped ? go(at + 1) : draw();
  },
  Enter(item) {
    change(item, (work) => (work.done = true));
    go(at + 1);
  },
};

start({
  isDone(item) {
    const work = stored(item.key);
    return Boolean(work?.done || work?.skipped);
  },
  enter: () => ([selected, editing] = [0, null]),
  pageKeys: { s: () => downloadQuestions(questions()) },
  itemAction: (key) => (/^[1-9]$/.test(key) ? (item) => toggle(item, key - 1) : itemKeys[key]),
  drawItem(item) {
    const { options, skipped } = workOn(item);
    $("clip").textContent = item.clip;
    $("caption").textContent = item.question.caption;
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
      row.onclick = (event) => (event.target === button ? edit : toggle)(item, index);
      row.append(highlighted(option.text, item.question.caption), button);
      return row;
    });
    $("options").replaceChildren(...rows);
  },
  drawSummary() {
    const origins = questions().flatMap((question) => question.origin);
    const counts = ["written", "edited", "accepted"].map((kind) => `${origins.filter((o) => o === kind).length} ${kind}`);
    $("figure").textContent = questions().length;
    $("detail").textContent = `Counterfactuals: ${counts.join(", ")}. Save the file, then give it to feint eval, or to feint review --quiz for a second person to check.`;
  },
});
