// The quiz: a human baseline, and flags on questions with no single answer.
const FLAG = "flag";

const answerTo = (item) => stored(item.key); // the chosen option's index, FLAG or null
const isRight = (item) => item.options[answerTo(item)] === item.caption;

function answer(item, value) {
  store(item.key, value);
  go(at + 1);
}

// The interval of feint.eval.bootstrap, from each video's [right, asked]: random weights for the videos,
// and one unseen video that is all wrong for the lower end and all right for the upper.
function interval(videos) {
  const resamples = videos.length > 800 ? 2000 : 10000, place = 0.025 * resamples;
  const sum = (of) => videos.reduce((total, video) => total + of(video), 0);
  const unseenSize = sum(([, asked]) => asked ** 2) / sum(([, asked]) => asked);
  const lows = new Float64Array(resamples), highs = new Float64Array(resamples);
  for (let draw = 0, seed = 1; draw < resamples; draw++) {
    const unseen = -Math.log((draw + 0.5) / resamples) * unseenSize;
    let right = 0, asked = unseen;
    for (const video of videos) {
      const weight = -Math.log((seed = (seed * 48271) % 2147483647) / 2147483647);
      right += weight * video[0];
      asked += weight * video[1];
    }
    [lows[draw], highs[draw]] = [(100 * right) / asked, Math.min(100, (100 * (right + unseen)) / asked)];
  }
  return [lows.sort()[place], highs.sort().at(-1 - place)];
}

// Flagged questions are counted apart, since they are to be dropped from the test.
function baseline() {
  const answered = items.filter((item) => Number.isInteger(answerTo(item)));
  const flagged = items.filter((item) => answerTo(item) === FLAG).length;
  const counts = { questions: answered.length, flagged, open: items.length - answered.length - flagged };
  if (!answered.length) return counts;
  const videos = new Map();
  for (const item of answered) {
    const [right, asked] = videos.get(item.video_key) ?? [0, 0];
    videos.set(item.video_key, [right + isRight(item), asked + 1]);
  }
  const r1 = (100 * answered.filter(isRight).length) / answered.length;
  return { r1, intervals: { r1: interval([...videos.values()]) }, ...counts };
}

function saveAnswers() {
  const lineAt = new Map(lines);
  const answers = items
    .filter((item) => answerTo(item) !== null)
    .map((item) => ({ ...JSON.parse(lineAt.get(item.line)), answer: item.options[answerTo(item)] ?? null, flagged: answerTo(item) === FLAG }));
  if (!answers.length) return warn("Nothing was saved: no question has been answered.");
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
    q: () => saveQuestions(questionLines((item, line) => answerTo(item) !== FLAG && line), "every question is flagged."),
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
      const properties = { className: answerTo(item) === index ? "chosen" : "", onclick: () => act(() => answer(item, index)) };
      return element("li", properties, element("kbd", {}, index + 1), element("span", {}, text));
    });
    $("options").replaceChildren(...rows);
  },
  drawSummary() {
    const { r1, intervals, questions, flagged, open } = baseline();
    const range = questions ? `95% interval ${intervals.r1.map((end) => end.toFixed(1)).join(" to ")}, resampled by video. ` : "";
    $("figure").textContent = questions ? `${r1.toFixed(1)}%` : "–";
    $("detail").textContent = `${range}${questions} answered, ${flagged} flagged and left out, ${open} still open.`;
    const doubtful = open ? [] : items.filter((item) => !isRight(item));
    const describe = (item) => `${answerTo(item) === FLAG ? "Flagged" : "Missed"}: ${item.caption} (${item.clip})`;
    $("listed").replaceChildren(...doubtful.map((item) => element("li", {}, describe(item))));
  },
});
