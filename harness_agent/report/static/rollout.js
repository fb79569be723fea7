// One rollout: the player on the left, and on the right why it scored as it did.

const PLOTS_SHOWN = 2;

/** The findings that weren't pruned, worst first. */
const standingOf = (questions) =>
  findingsOf({ questions })
    .filter((f) => !f.pruned)
    .sort((a, b) => a.value - b.value);
const plotsOf = (findings) =>
  distinct(
    findings.flatMap((finding) => finding.plots),
    JSON.stringify,
  );
const exhibit = (skill, ...content) =>
  h("section.exhibit", h("h3", badge(skill.score), " ", skillTitle(skill.id)), content);

/** By node id, the skill, question and finding that lead to it. */
function pathsOf(root) {
  const paths = root.skills.flatMap((skill) => [
    [skill],
    ...skill.questions.flatMap((question) => [
      [skill, question],
      ...question.findings.map((finding) => [skill, question, finding]),
    ]),
  ]);
  return new Map(paths.map((path) => [path.at(-1).id, path]));
}

function rolloutBody(rollout, nodeId) {
  const { tree, home, failures } = rollout;
  const paths = pathsOf(tree.root);
  const plotted = [];
  const picked = h(
    "div.picked-finding",
    { "aria-live": "polite" },
    h("p.muted", "Click a mark on the timeline, or any finding, to go to its moment."),
  );
  rollout.titleOf = (node) => {
    const name = failures.find((failure) => failure.node_id === node.id)?.name ?? node.fault;
    return name ? rollout.titles.get(name) : paths.get(node.id)[1]?.text;
  };
  const screen = player(rollout, pick, (time) => plotted.forEach((figure) => figure.showTime(time)));

  function frames(finding) {
    return (
      framesOf(finding).length > 0 &&
      h(
        "div.frames",
        framesOf(finding).map((leaf) =>
          h(
            "figure",
            h(
              "button.frame",
              { onclick: () => pick(finding, leaf) },
              h("img", { src: fileUrl(home + leaf.image), alt: `Frame ${leaf.index}` }),
              boxesOf(leaf),
            ),
            h("figcaption", h("b", seconds(leaf.time, 2)), " ", leaf.reasoning),
          ),
        ),
      )
    );
  }

  function plots(specs) {
    const figures = specs.map((spec) => plot(spec, screen.seek));
    plotted.push(...figures);
    return figures.length > 0 && h("div.plots", figures);
  }

  function advice(node) {
    const failure = failures.find((found) => found.node_id === node.id);
    return failure && h("p.advice", failure.advice);
  }

  function pick(node, leaf) {
    const path = paths.get(node.id);
    const inTree = () => whole.reveal(path).scrollIntoView();
    screen.showFinding(node, leaf);
    fill(
      picked,
      h(
        "div",
        h(
          "p",
          badge(node.pruned ? null : (node.value ?? node.score)),
          " ",
          h("b", rollout.titleOf(node)),
          " ",
          h("button.quiet", { onclick: inTree }, "Show in the tree"),
        ),
        h("p", node.reasoning),
        node.pruned && h("p.muted", h("b", "Pruned. "), node.pruned.reason),
      ),
      frames(node),
    );
    const here = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    history.replaceState(null, "", address({ ...here, node: node.id }));
  }

  /** The worst finding of each failure mode, with buttons for the others of its kind. */
  function failureCards() {
    return distinct(failures, ({ name }) => name).map((worst) => {
      const node = (failure) => paths.get(failure.node_id).at(-1);
      const when = (failure) =>
        failure.chunk_id ?? (failure.span ? seconds(failure.span[0]) : skillTitle(failure.skill_id));
      const alike = failures.filter(({ name }) => name === worst.name);
      const others = distinct(alike, when).slice(1);
      const finders = new Set(alike.map((failure) => skillTitle(failure.skill_id)));
      return h(
        "div.failure",
        h(
          "button.whole",
          { onclick: () => pick(node(worst)) },
          badge(worst.value),
          h("span", h("b", rollout.titleOf(node(worst))), tags(...finders), h("span.words", worst.advice)),
        ),
        others.length > 0 &&
          h(
            "p.also",
            "Also: ",
            others.map((failure) => h("button.quiet", { onclick: () => pick(node(failure)) }, when(failure))),
          ),
      );
    });
  }

  /** What shows best how a skill scored: the frames of its weakest answer, such as a revisit's pair, and plots. */
  function highlights(skill) {
    const graded = standingOf(skill.questions).filter((finding) => finding.fault || !paths.get(finding.id)[1].gate);
    // A route is told by its map, and not by the frames of one chunk.
    const mapped = standingOf(skill.questions).filter((finding) => finding.plots.some((spec) => spec.axes === "map"));
    const pair = !mapped.length && graded.find((finding) => framesOf(finding).length > 1);
    const best = plotsOf(pair ? graded : [...mapped, ...standingOf(skill.questions)]).slice(0, PLOTS_SHOWN);
    return (pair || best.length > 0) && exhibit(skill, pair && frames(pair), plots(best));
  }

  function everyPlot(skill) {
    const specs = plotsOf(skill.questions.flatMap((question) => standingOf([question])));
    return specs.length > 0 && exhibit(skill, plots(specs));
  }

  const whole = evidenceTree(tree, { pick, frames, plots, advice, titleOf: rollout.titleOf });
  const cards = failureCards();
  const rest = cards.splice(FAILURES_SHOWN);
  const skills = byImportance(tree.root.skills);
  const weakest = skills.find((skill) => skill.role !== "core" && (skill.score ?? 1) < DATA.fault_below);
  const exhibits = skills
    .filter((skill) => skill.role === "core" || skill === weakest)
    .map(highlights)
    .filter(Boolean);
  const hasPlots = skills.some((skill) => standingOf(skill.questions).some((finding) => finding.plots.length));
  const toTree = () =>
    h("button.quiet", { onclick: () => whole.element.previousSibling.scrollIntoView() }, "Evidence Tree ↓");
  const opening = paths.get(nodeId);
  if (opening) {
    whole.reveal(opening);
    pick(opening.at(-1));
  }
  return h(
    "div.rollout",
    h("div.watch", screen.element, tree.root.skills.length > 0 && picked),
    h(
      "div.read",
      taskPanel(rollout),
      tree.root.score == null && h("p.note", tree.root.reasoning),
      cards.length > 0 && [h("h2", "Why it lost score", toTree()), cards],
      rest.length > 0 && branch("extra", `${rest.length} more`, () => rest),
      (exhibits.length > 0 || hasPlots) && [h("h2", "Measurements", !cards.length && toTree()), exhibits],
      hasPlots && branch("extra", "Every plot", () => skills.map(everyPlot)),
      h("h2", "Evidence Tree"),
      whole.element,
      branch("extra", "The video, tools and versions", () =>
        facts({
          video: tree.video.path,
          size: `${tree.video.width}×${tree.video.height}, ${counted(tree.video.frames, "frame")}`,
          clock: tree.video.clock,
          plan: tree.plan,
          ...tree.model_versions,
          ...tree.skill_versions,
        }),
      ),
    ),
  );
}

function rolloutView(model, entry, number, nodeId) {
  const result = outcome(model, entry);
  const sample = result.samples.find((one) => one.sample === number) ?? result.samples[0];
  const rivals = outcomes(entry);
  const verdict = h("span");
  const page = h(
    "div",
    heading(
      [link({ model }, model), h("span.muted", " on "), link({ case: entry.id }, entry.id)],
      [verdict, `${DATA.families[entry.family]} case`],
      result.samples.length > 1 &&
        chooser(
          "Sample",
          result.samples.map((one) => [
            `Sample ${one.sample}${one.score == null ? "" : `: ${figure(one.score)}`}`,
            { model, case: entry.id, sample: one.sample },
          ]),
          result.samples.indexOf(sample),
        ),
      chooser(
        "Model",
        rivals.map((rival) => [
          `${rival.model}: ${rival.gap?.kind ?? figure(rival.score)}`,
          { model: rival.model, case: entry.id },
        ]),
        rivals.findIndex((rival) => rival.model === model),
      ),
      caseSteps(entry, model),
    ),
  );
  withRollout(result, sample ?? {}, page, (rollout) => {
    const { score, core, observation, coverage, basis } = rollout.tree.root;
    const parts = [
      ["Core", core],
      ["Observation", observation],
    ].filter(([, value]) => value != null);
    if (score != null) {
      fill(
        verdict,
        h("b.final", "Final ", badge(score)),
        " · ",
        parts.map(([name, value]) => `${name} ${figure(value)} · `),
        `${Math.round(100 * coverage)}% of the questions asked, ${basis} · `,
      );
    }
    if (score != null && result.gap)
      page.append(h("p.note", "Another sample leaves this case unscored. ", result.gap.reason));
    if (page.isConnected) page.append(rolloutBody(rollout, nodeId));
  });
  return page;
}
