// The first view: the ranking, a heat map of models by skill, and how each model fails.

const modelColumn = {
  title: "Model",
  value: (row) => row.model_id,
  show: (row) => link({ model: row.model_id }, row.model_id),
};
const between = ([low, high], decimals = 2) => `${figure(low, decimals)}–${figure(high, decimals)}`;
const flag = (reason) => h("span.flag", { title: reason }, "†");

function rank(row) {
  if (row.rank == null) return "–";
  const [best, worst] = row.rank_range;
  if (best === worst) return row.rank;
  return h(
    "span",
    { title: `Tied with ${row.tied_with.join(", ")}` },
    row.rank,
    h("small.muted", ` tied ${best}–${worst}`),
  );
}

/** The overall score with its interval, as figures and on an axis that just holds every model's. */
function overallColumn(rows) {
  const ends = rows.flatMap((row) => row.overall_interval ?? row.overall_macro ?? []);
  const low = Math.min(0.9, Math.floor(10 * Math.min(...ends)) / 10);
  const high = Math.max(low + 0.1, Math.ceil(10 * Math.max(...ends)) / 10);
  const at = (score) => percent((score - low) / (high - low));
  const show = ({ overall_macro: score, overall_interval: interval }) =>
    score == null
      ? "–"
      : h(
          "div.overall",
          h("b", figure(score, 3)),
          interval && h("small.muted", between(interval, 3)),
          h(
            "span.whisker",
            interval && h("i", { style: { left: at(interval[0]), right: at(low + high - interval[1]) } }),
            h("b", { style: { left: at(score) } }),
          ),
        );
  const axis =
    ends.length > 0 && h("small.bounds.muted", `95% interval, drawn from ${figure(low, 1)} to ${figure(high, 1)}`);
  return { title: ["Overall", axis], kind: "figures", value: (row) => row.overall_macro, show };
}

function gapCounts(row) {
  const kinds = row.gaps.map((gap) => gap.kind);
  return [...new Set(kinds)]
    .sort()
    .map((kind) => `${kinds.filter((one) => one === kind).length} ${kind}`)
    .join(", ");
}

function ranking(rows) {
  const plain = (title, hint, value) => ({ title, hint, kind: "number", value, show: (row) => figure(value(row)) });
  const dagger = (needed) => needed && h("small.bounds.muted", "†\u00a0unequal");
  const families = Object.entries(SUMMARY.common_case_counts).map(([family, count]) => ({
    title: [DATA.families[family], h("small.bounds.muted", counted(count, "case"))],
    kind: "heat",
    value: (row) => row.family_scores[family],
    style: (row) => heat(row.family_scores[family]),
    show: (row) => [
      figure(row.family_scores[family]),
      row.family_intervals[family] && h("small.bounds", between(row.family_intervals[family])),
    ],
  }));
  return table(
    [
      { title: "Rank", kind: "rank", ascending: true, value: (row) => row.rank, show: rank },
      modelColumn,
      overallColumn(rows),
      ...families,
      plain("Quality", "Picture, motion and appearance", (row) => row.observation_quality_macro),
      plain("Plausibility", "Physical plausibility", (row) => row.observation_physical_plausibility_macro),
      {
        title: ["Clip", dagger(rows.some((row) => row.unequal_length))],
        hint: "Mean length",
        kind: "number",
        value: (row) => row.clip_seconds,
        show: (row) =>
          row.clip_seconds == null
            ? "–"
            : [
                seconds(row.clip_seconds),
                row.unequal_length && flag("Some clip is longer or shorter than the other models'"),
              ],
      },
      rows.some((row) => row.samples_range?.[1] > 1) && {
        title: ["Samples", dagger(rows.some((row) => row.unequal_samples))],
        hint: "For each case",
        kind: "number",
        value: (row) => row.samples_range?.[0],
        show: (row) => [
          [...new Set(row.samples_range ?? ["–"])].join("–"),
          row.unequal_samples && flag("Some case has fewer"),
        ],
      },
      rows.some((row) => row.gaps.length) && {
        title: "Gaps",
        kind: "number",
        value: (row) => row.gaps.length,
        show: (row) => h("small.gap", gapCounts(row)),
      },
    ].filter(Boolean),
    rows,
  );
}

function skillMap(rows) {
  // Skills that only some cases use come first: they check what those cases ask.
  const skills = Object.entries(SUMMARY.skill_case_counts).sort(([, a], [, b]) => a - b);
  const partial = (row, id, count) => id in row.skill_cases && row.skill_cases[id] < count;
  const someCases = rows.some((row) => skills.some(([id, count]) => partial(row, id, count)));
  return [
    h("h2", "Skills"),
    h(
      "p.muted",
      "Each skill's mean over the cases that use it.",
      someCases && " † marks a mean over only some of them.",
    ),
    h(
      "div.named",
      table(
        [
          modelColumn,
          ...skills.map(([id, count]) => ({
            title: [skillTitle(id), h("small.bounds.muted", counted(count, "case"))],
            hint: id,
            kind: "heat",
            value: (row) => row.skill_scores[id],
            style: (row) => heat(row.skill_scores[id]),
            show: (row) => [
              figure(row.skill_scores[id]),
              partial(row, id, count) && flag(`Over ${row.skill_cases[id]} of ${count} cases`),
            ],
          })),
        ],
        rows,
      ),
    ),
  ];
}

/** A model's commonest failure modes, each a link to its worst example. */
function failureLinks(row) {
  if (!row.failure_modes.length) return h("span.muted", row.rollouts ? "None found" : "No scored rollouts");
  return row.failure_modes.map(({ name, count, example }) =>
    h(
      "a.chip",
      {
        href: address({ model: row.model_id, case: example.case_id, sample: example.sample, node: example.finding_id }),
        title: MODES.get(name).description,
      },
      MODES.get(name).title,
      h("small", `${count}/${row.rollouts}`),
    ),
  );
}

function leaderboardView() {
  const rows = SUMMARY.leaderboard;
  return h(
    "div.wide",
    heading(
      "Leaderboard",
      [
        counted(rows.length, "model"),
        counted(CASES.length, "case"),
        counted(SUMMARY.score_count, "scored rollout"),
      ].join(" · "),
    ),
    ranking(rows),
    h(
      "ul.notes",
      SUMMARY.notes.map((note) => h("li", note)),
    ),
    skillMap(rows),
    h("h2", "Commonest failure modes"),
    h("p.muted", "With the number of rollouts that show each. A click opens the worst example, at its moment."),
    h(
      "div.named",
      table(
        [
          modelColumn,
          { title: "Failure modes", value: (row) => MODES.get(row.failure_modes[0]?.name)?.title, show: failureLinks },
        ],
        rows,
      ),
    ),
  );
}
