// The quiz: a human baseline, and flags on questions with no single answer.
const FLAG = "flag";
const RESAMPLES = 2000;

const answerTo = (item) => stored(item.key); // the chosen option's index, FLAG or null
const isRight = (item) => item.options[answerTo(item)] === item.question.caption;

function answer(item, value) {
  store(item.key, value);
  go(at + 1);
}

// Flagged questions are counted apart, since they are to be dropped from the test.
function baseline() {
  const answered = items.filter((item) => Number.isInteger(answerTo(item)));
  const flagged = items.filter((item) => answerTo(item) === FLAG).length;
  const videos = new Map();
  for (const item of answered) {
    const [right, asked] = videos.get(item.video_key) ?? [0, 0];
    videos.set(item.video_key, [right + isRight(item), asked + 1]);
  }
  const groups = [...videos.values()];
  const total = (drawn, column) => drawn.reduce((sum, group) => sum + group[column], 0);
  const percent = (drawn) => (100 * total(drawn, 0)) / total(drawn, 1);
  let seed = 1;
  const pick = () => groups[(seed = (seed * 48271) % 2147483647) % groups.length];
  const draws = Float64Array.from({ length: RESAMPLES }, () => percent(groups.map(pick))).sort();
  const interval = [draws[0.025 * RESAMPLES], draws[0.975 * RESAMPLES - 1]];
  const open = items.length - answered.length - flagged;
  return { r1: percent(groups), intervals: { r1: interval }, questions: answered.length, flagged, open };
}

function saveAnswers() {
  const answers = items
    .filter((item) => answerTo(item) !== null)
    .map((item) => ({ ...item.question, answer: item.options[answerTo(item)] ?? null, flagged: answerTo(item) === FLAG }));
  download("answers.json", JSON.stringify({ rcad: baseline(), answers }, null, 2) + "\n");
}

function startAgain() {
  if (at < items.length || !confirm("Forget every answer given in this browser?")) return;
  for (const item of items) store(item.key, null);
  go(0);
}

start({
  isDone: (item) => answerTo(item) !== null,
  pageKeys: {
    s: saveAnswers,
    q: () => downloadQuestions(items.filter((item) => answerTo(item) !== FLAG).map((item) => item.question)),
    Delete: startAgain,
  },
  itemAction(key) {
    if (key === "f") return (item) => answer(item, FLAG);
    return /^[1-9]$/.test(key) && key <= items[at].options.length ? (item) => answer(item, key - 1) : undefined;
  },
  // The clip's name stays hidden, because it may give the answer away.
  drawItem(item) {
    $("flag").textContent = answerTo(item) === FLAG ? "Flagged" : "No single answer";
    const rows = item.options.map((text, index) => {
      const properties = { className: answerTo(item) === index ? "chosen" : "", onclick: () => answer(item, index) };
      return element("li", properties, element("kbd", {}, index + 1), element("span", {}, text));
    });
    $("options").replaceChildren(...rows);
  },
  drawSummary() {
    const { r1, intervals, questions, flagged, open } = baseline();
    const interval = questions ? `95% interval ${intervals.r1.map((end) => end.toFixed(1)).join(" to ")}, resampled by video. ` : "";
    $("figure").textContent = questions ? `${r1.toFixed(1)}%` : "–";
    $("detail").textContent = `${interval}${questions} answered, ${flagged} flagged and left out, ${open} still open.`;
    const doubtful = open ? [] : items.filter((item) => !isRight(item));
    const describe = (item) => `${answerTo(item) === FLAG ? "Flagged" : "Missed"}: ${item.question.caption} (${item.clip})`;
    $("listed").replaceChildren(...doubtful.map((item) => element("li", {}, describe(item))));
  },
});
