// The run as the views see it, links between the views, and small parts that they share.

const FAILURES_SHOWN = 3;
const SUMMARY = DATA.summary;
const CASES = DATA.cases.map(([id, family], index) => ({ id, family, index }));
const CASES_BY_ID = new Map(CASES.map((entry) => [entry.id, entry]));
const ROLLOUTS = new Map(DATA.rollouts);
const STANDINGS = new Map(SUMMARY.leaderboard.map((row) => [row.model_id, row]));
const GAPS = new Map(
  SUMMARY.leaderboard.map((row) => [row.model_id, new Map(row.gaps.map((gap) => [gap.case_id, gap]))]),
);
const MODES = new Map(DATA.modes.map(([name, title, description]) => [name, { title, description }]));

const mean = (values) => (values.length ? values.reduce((a, b) => a + b) / values.length : null);
/** The first item for each key. */
function distinct(items, keyOf) {
  const seen = new Set();
  return items.filter((item) => !seen.has(keyOf(item)) && seen.add(keyOf(item)));
}
const capitalised = (words) => words.charAt(0).toUpperCase() + words.slice(1);
const seconds = (time, decimals = 1) => `${time.toFixed(decimals)}\u00a0s`;
const skillTitle = (id) =>
  capitalised(id.replace(/_(inspector|verifier|validator|analyzer)(_vlm)?$/, "").replaceAll("_", " "));

/** What a model did on a case: its samples and their mean score, or the gap. */
function outcome(model, entry) {
  const gap = GAPS.get(model).get(entry.id);
  const samples = ROLLOUTS.get(model)[entry.index].map(([sample, file, score, fault]) => ({
    sample,
    file,
    score,
    fault,
  }));
  return { model, entry, gap, samples, score: gap ? null : mean(samples.map(({ score }) => score)) };
}

/** Every model's outcome of a case, best first. */
const outcomes = (entry) =>
  [...STANDINGS.keys()].map((model) => outcome(model, entry)).sort((a, b) => (b.score ?? -1) - (a.score ?? -1));

/** A view's address: any of `view`, `model`, `case`, `sample` and `node`. */
const address = (where) => `#${new URLSearchParams(Object.entries(where).filter(([, value]) => value != null))}`;
const link = (where, ...content) => h("a", { href: address(where) }, content);

/** A rollout's tree and failures, from its own script file. */
function loadRollout(file) {
  return new Promise((resolve, reject) => {
    const settle = () => {
      script.remove();
      if (script.rollout) resolve({ ...script.rollout, titles: new Map(script.rollout.titles) });
      else reject(new Error(`report/data/${file}.js can't be read. Reload the page, or run harnesseval report again.`));
    };
    const script = h("script", { src: fileUrl(`data/${file}.js`), onload: settle, onerror: settle });
    document.head.append(script);
  });
}

/** Call `draw` with a sample's data once it is loaded, and otherwise say in `place` why there is none. */
function withRollout({ gap }, { file }, place, draw) {
  if (file) loadRollout(file).then(draw, (error) => place.append(h("p.note", error.message)));
  else place.append(h("p.note", gap.reason));
}

const grade = (value) => (value == null ? "none" : value >= DATA.fault_below ? "good" : value >= 0.5 ? "fair" : "bad");
const badge = (value) => h(`span.badge.${grade(value)}`, figure(value));

const ARROWS = new Map([
  ["left", "←"],
  ["right", "→"],
  ["up", "↑"],
  ["down", "↓"],
]);
const keycaps = (command) => command.keys.map((key) => h("kbd", { title: key }, ARROWS.get(key) ?? key));

/** What the model was given. */
function taskPanel({ home, tree: { task } }) {
  const routed = task.commands.some((command) => command.keys.length);
  const told = task.commands
    .filter((command) => command.text && command.text !== task.action)
    .map((command) => h("p", h("span.muted", command.chunk_id, " "), command.text));
  return h(
    "div.task",
    task.initial_image &&
      h(
        "figure",
        h("img", { src: fileUrl(home + task.initial_image), alt: "Initial image" }),
        h("figcaption", "Initial image"),
      ),
    h(
      "div",
      h("h3", "Action"),
      task.action ? h("p", task.action) : !task.commands.length && h("p.muted", "The case asks for none."),
      routed &&
        h(
          "p.route",
          task.commands.map((command) => h("span", { title: command.chunk_id }, keycaps(command))),
        ),
      told.length > 2 ? branch("extra", `${told.length} commands`, () => told) : told,
    ),
  );
}

/** A menu that goes to another view. `choices` are pairs of a label and a view's address. */
function chooser(label, choices, current) {
  return h(
    "select",
    { "aria-label": label, onchange: (event) => (location.hash = event.target.value) },
    choices.map(([text, where], index) => h("option", { value: address(where), selected: index === current }, text)),
  );
}

/** Links to the cases before and after this one. */
function caseSteps(entry, model) {
  const step = (other, words) => (other ? link({ model, case: other.id }, words) : h("span.muted", words));
  return [step(CASES[entry.index - 1], "‹ Previous case"), step(CASES[entry.index + 1], "Next case ›")];
}

const heading = (title, facts, ...tools) =>
  h("header", h("div", h("h1", title), h("p.muted", facts)), h("div.row.tools", tools));
