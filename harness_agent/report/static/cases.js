// Lists of cases, and one case with every model's rollout side by side.

const CARDS_SHOWN = 24;
const faultTitle = (name) => name && MODES.get(name).title;

const scoreColumn = (title, resultOf) => ({
  title,
  kind: "heat",
  value: (row) => resultOf(row).score,
  style: (row) => heat(resultOf(row).score),
  show(row) {
    const { model, entry, gap, score } = resultOf(row);
    return link({ model, case: entry.id }, gap ? h("small.gap", { title: gap.reason }, gap.kind) : figure(score));
  },
});
const caseColumns = [
  { title: "Case", value: (row) => row.entry.id, show: (row) => link({ case: row.entry.id }, row.entry.id) },
  { title: "Family", value: (row) => DATA.families[row.entry.family] },
];

/** A table with a box that keeps the rows whose `words(row)` hold what is typed. */
function searchable(columns, rows, words, hint) {
  const place = h("div");
  const count = h("span.muted");
  const box = h("input", { type: "search", placeholder: hint, "aria-label": hint, size: 36, oninput: draw });
  function draw() {
    const kept = rows.filter((row) => words(row).join(" ").toLowerCase().includes(box.value.trim().toLowerCase()));
    count.textContent = counted(kept.length, "case");
    fill(place, table(columns, kept));
  }
  draw();
  return h("div", h("div.row", box, count), place);
}

function casesView() {
  const models = [...STANDINGS.keys()];
  const rows = CASES.map((entry) => {
    const results = models.map((model) => outcome(model, entry));
    return { entry, results, mean: mean(results.filter((result) => !result.gap).map((result) => result.score)) };
  });
  const columns = [
    ...caseColumns,
    {
      title: "Mean",
      kind: "number",
      hint: "Of the models that have a score",
      value: (row) => row.mean,
      show: (row) => figure(row.mean),
    },
    ...models.map((model, at) => scoreColumn(h("span.model", model), (row) => row.results[at])),
  ];
  return h(
    models.length > 6 ? "div.crowded" : "div",
    heading("Cases", "Final scores. A case opens its rollouts side by side, and a score opens its evidence."),
    searchable(columns, rows, ({ entry }) => [entry.id, DATA.families[entry.family]], "Find a case or family"),
  );
}

function modelView(model) {
  const row = STANDINGS.get(model);
  const results = CASES.map((entry) => outcome(model, entry)).sort((a, b) => (a.score ?? 2) - (b.score ?? 2));
  const why = ({ gap, samples }) =>
    gap?.reason ?? [...new Set(samples.map((one) => faultTitle(one.fault)))].filter(Boolean).join(", ");
  const groups = row.counterfactual_groups;
  return h(
    "div",
    heading(model, [
      row.overall_macro == null ? "No overall score, since it has gaps." : `Overall ${figure(row.overall_macro, 3)}.`,
      " Its cases, worst first.",
    ]),
    h("p", failureLinks(row)),
    searchable(
      [
        ...caseColumns,
        scoreColumn("Final", (result) => result),
        { title: "Worst failure", value: (result) => why(result) || null },
      ],
      results,
      (result) => [result.entry.id, DATA.families[result.entry.family], why(result)],
      "Find a case, family or failure",
    ),
    groups.length > 0 && [
      h("h2", "Counterfactual groups"),
      table(
        [
          { title: "Group", value: (group) => group.group_id },
          { title: "Expected", value: (group) => group.expected.replaceAll("_", " ") },
          { title: "Verdict", value: (group) => group.verdict.replaceAll("_", " ") },
        ],
        groups,
      ),
    ],
  );
}

function caseView(entry) {
  const results = outcomes(entry);
  const task = h("div");
  const grid = h("div.cards");
  const videos = () => [...grid.querySelectorAll("video")];

  function card([result, sample]) {
    const where = { model: result.model, case: entry.id, sample: sample.sample };
    const element = h("div.card");
    withRollout(result, sample, element, (rollout) => {
      const { video, stage } = videoOf(rollout);
      const {
        root,
        video: { duration },
      } = rollout.tree;
      const worst = distinct(rollout.failures, ({ name }) => name);
      // Every first frame is the initial image, so the videos open at their ends. Controls would hide a third of each.
      video.addEventListener("loadedmetadata", () => align(video));
      // Seeking takes a while, so the latest stored frame stands in until then.
      const [latest] = root.skills
        .flatMap(findingsOf)
        .flatMap(framesOf)
        .sort((a, b) => b.time - a.time);
      if (latest && video.parentNode) video.before(h("img", { src: fileUrl(rollout.home + latest.image), alt: "" }));
      for (const event of ["pointerenter", "focusin"]) element.addEventListener(event, () => (video.controls = true));
      element.addEventListener("pointerleave", ({ pointerType }) => (video.controls = pointerType === "touch"));
      if (!task.hasChildNodes()) task.append(taskPanel(rollout));
      fill(
        element,
        h("div.screen", stage),
        h(
          "p.title",
          badge(root.score),
          link(where, result.model),
          h("span.muted", result.samples.length > 1 && `sample ${sample.sample} · `, duration > 0 && seconds(duration)),
        ),
        root.score == null
          ? h("p.note", root.reasoning)
          : h(
              "p.chips",
              worst
                .slice(0, FAILURES_SHOWN)
                .map((failure) =>
                  h(
                    "a.chip",
                    { href: address({ ...where, node: failure.node_id }), title: failure.advice },
                    rollout.titles.get(failure.name),
                  ),
                ),
            ),
      );
    });
    return element;
  }

  const shown = results.flatMap((result) => result.samples.filter((one) => one.file).map((sample) => [result, sample]));
  const absent = results.filter(
    (result) => result.gap && (!result.samples.length || result.samples.some((one) => !one.file)),
  );
  const together = h("input", {
    type: "range",
    max: 1,
    step: "any",
    value: 1,
    "aria-label": "Position in every video",
    oninput: () =>
      videos()
        .filter((video) => video.duration)
        .forEach(align),
  });
  function align(video) {
    video.pause();
    video.currentTime = together.valueAsNumber * video.duration;
  }
  const playAll = () =>
    videos().forEach((video) => {
      video.currentTime = 0;
      video.play().catch(() => video.pause());
    });
  return h(
    "div.case",
    heading(
      entry.id,
      `${DATA.families[entry.family]} case · ${counted(shown.length, "rollout")}, best model first`,
      caseSteps(entry),
    ),
    task,
    shown.length > 0 &&
      h(
        "div.row.together",
        h("button", { onclick: playAll }, "Play all"),
        h("button", { onclick: () => videos().forEach((video) => video.pause()) }, "Pause"),
        together,
        h("span.muted", "Moves every video to the same share of its length"),
      ),
    grid,
    paged(grid, shown, card, CARDS_SHOWN),
    absent.length > 0 && [
      h("h2", "Not shown"),
      table(
        [
          {
            title: "Model",
            value: (result) => result.model,
            show: (result) => link({ model: result.model }, result.model),
          },
          { title: "Why", value: (result) => result.gap.reason },
        ],
        absent,
      ),
    ],
  );
}
