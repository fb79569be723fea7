// The page on which people rate blind pairs. Their answers stay in the browser until they save them as a file.

const STORE = `harnesseval-ratings-${DATA.study}`;
const CHOICES = [["A", "A is better", "1"], ["tie", "About the same", "2"], ["B", "B is better", "3"]];
const MOVES = {
  W: "move forward", S: "move back", A: "step left", D: "step right",
  left: "turn left", right: "turn right", up: "look up", down: "look down",
};
const blank = () => ({ rater: "", at: 0, choices: {}, comments: {}, saved: true });
let state = blank();
try {
  state = JSON.parse(localStorage.getItem(STORE)) ?? state;
} catch {} // Without storage, the page still works until it is closed.

const stage = h("section");
const progress = h("span.muted");
const finished = h("p.note", "Every pair is rated. Save your ratings, and send the file back.");
const rater = h("input", { type: "text", id: "rater", oninput: () => change(() => (state.rater = rater.value)) });
const saver = h("button.primary", { onclick: save }, "Save ratings");

function change(edit) {
  edit();
  state.saved = false;
  remember();
}

function remember() {
  const rated = Object.keys(state.choices).length;
  progress.textContent = `${rated} of ${DATA.pairs.length} rated${rated && !state.saved ? ", not yet saved" : ""}`;
  finished.hidden = rated < DATA.pairs.length;
  saver.disabled = !rated;
  try {
    localStorage.setItem(STORE, JSON.stringify(state));
  } catch {}
}

function choose(choice) {
  change(() => (state.choices[DATA.pairs[state.at].name] = choice));
  const open = DATA.pairs.findIndex((pair) => !state.choices[pair.name]);
  go(state.at + 1 < DATA.pairs.length || open < 0 ? state.at + 1 : open);
}

function go(at) {
  state.at = Math.max(0, Math.min(DATA.pairs.length - 1, at));
  remember();
  const pair = DATA.pairs[state.at];
  const videos = pair.videos.map((path) => h("video", { src: fileUrl(path), controls: true, playsinline: true }));
  const replay = () => videos.forEach((video) => {
    Object.assign(video, { muted: true, currentTime: 0 });
    video.play().catch(() => {}); // Moving on before it has loaded cancels it.
  });
  const missing = h("p.note", { hidden: true }, "A video can't be played. Unzip the whole folder, then open the page.");
  videos.forEach((video) => video.addEventListener("error", () => (missing.hidden = false)));
  const comment = h("input", {
    type: "text", id: "comment", placeholder: "Why? (optional)", "aria-label": "Comment",
    value: state.comments[pair.name], oninput: () => change(() => (state.comments[pair.name] = comment.value)),
  });
  const steps = pair.steps.filter((step) => step && step !== pair.action);
  const inWords = (step) => step.split("+").every((key) => Object.hasOwn(MOVES, key))
    ? step.split("+").map((key) => MOVES[key]).join(" and ") : step;
  fill(stage,
    h("div.task",
      pair.image && h("img", { src: fileUrl(pair.image), alt: "The picture that both videos start from" }),
      h("div",
        h("h2", `Pair ${state.at + 1} of ${DATA.pairs.length} `, h("small.muted", pair.name)),
        h("p", pair.action || (steps.length ? null : "No action was asked for. Judge the videos as they are.")),
        h("ol", steps.map((step) => h("li", inWords(step)))))),
    missing,
    h("div.videos", videos.map((video, side) => h("figure", h("figcaption", "AB"[side]), video))),
    h("div.row.choices", CHOICES.map(([choice, words, key]) =>
      h("button", { "aria-pressed": String(state.choices[pair.name] === choice), onclick: () => choose(choice) },
        words, " ", h("kbd", key)))),
    h("div.row.moves",
      h("button", { disabled: !state.at, onclick: () => go(state.at - 1) }, "← Back"),
      h("button", { onclick: replay }, "Replay both"),
      comment,
      h("button", { disabled: state.at + 1 === DATA.pairs.length, onclick: () => go(state.at + 1) }, "Next →")));
  replay();
}

function save() {
  if (!state.rater.trim()) { // Without a name, two files from one person would count as two people.
    rater.setCustomValidity("Give a name or nickname, so that your ratings can be told from others'.");
    rater.reportValidity();
    return;
  }
  // A spreadsheet would run a cell such as `=cmd()` as a formula.
  const cell = (text = "") => `"${text.trim().replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const rows = DATA.pairs.map(({ name }) => [name, state.choices[name], state.rater, state.comments[name]].map(cell));
  const text = ["\ufeffpair,choice,rater,comment", ...rows, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  h("a", { href, download: `ratings-${DATA.study}-${state.rater.trim()}.csv` }).click();
  state.saved = true;
  remember();
}

function restart() {
  if (!state.saved && !confirm("Your ratings aren't saved. Discard them?")) return;
  state = blank();
  rater.value = "";
  go(0);
}

addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const pressed = CHOICES.find(([, , key]) => key === event.key);
  if (pressed) choose(pressed[0]);
});

rater.value = state.rater;
fill(MAIN,
  h("header.row",
    h("h1", document.title), progress, h("label", { for: "rater" }, "Your name"), rater, saver,
    h("button", { onclick: restart }, "Start over")),
  h("p.muted", "Both videos were made from the same picture and instruction. Prefer the one that does what was asked " +
    "in a world that holds together; if both do, the one that looks better. Length doesn't count."),
  finished, stage);
go(state.at);
