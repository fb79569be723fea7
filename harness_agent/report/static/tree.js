// The Evidence Tree, drawn one layer at a time as it is opened.

const ROLES = ["core", "observation", "diagnostic"];
const byImportance = (skills) =>
  [...skills].sort((a, b) => ROLES.indexOf(a.role) - ROLES.indexOf(b.role) || (a.score ?? -1) - (b.score ?? -1));
const tags = (...words) => words.some(Boolean) && [" ", h("span.tag", words.filter(Boolean).join(" · "))];

/** Names and values, as of a tool's inputs. */
function facts(record) {
  const text = (value) =>
    typeof value === "string" ? value : JSON.stringify(value).replace(/([,:])(?=[-\d"[{])/g, "$1 ");
  const entries = Object.entries(record);
  return (
    entries.length > 0 &&
    h(
      "dl",
      entries.map(([name, value]) => [h("dt", name), h("dd", text(value))]),
    )
  );
}

/** A branch whose content is made when it is first opened. Its `reveal()` opens it. */
function branch(spec, head, content) {
  const node = h(`details.${spec}`, h("summary", head));
  node.reveal = () => {
    node.open = true;
    if (node.children.length === 1) node.append(h("div.inside", content()));
  };
  node.addEventListener("toggle", () => node.open && node.reveal());
  return node;
}

/** `view` has the rollout's `pick`, `frames`, `plots`, `advice` and `titleOf`. */
function evidenceTree(tree, view) {
  const drawn = new Map();
  const kept = (node, element) => drawn.set(node.id, element).get(node.id);
  const line = (value, ...words) => [badge(value), h("span", words)];
  const sure = (node) => `confidence ${figure(node.confidence)}`;

  /** One branch for each tool, with every call to it. */
  const calls = (nodes) =>
    distinct(nodes, ({ tool }) => tool).map(({ tool, reasoning }) => {
      const own = nodes.filter((node) => node.tool === tool);
      const head = h("span", h("code", tool), own.length > 1 && ` ×${own.length}`, " ", h("span.muted", reasoning));
      return branch("call", head, () =>
        own.map((node) =>
          h(
            "div.invoked",
            node.reasoning !== reasoning && h("p.muted", node.reasoning),
            h("h4", "Inputs"),
            facts(node.inputs),
            h("h4", `Result, ${sure(node)}`),
            facts(node.result),
          ),
        ),
      );
    });

  function finding(node) {
    const head = line(
      node.value,
      node.fault && h("b", view.titleOf(node), ". "),
      node.reasoning,
      tags(node.source, sure(node), node.closer_look && "closer look"),
      node.pruned && h("span.why", h("b", "Pruned. "), node.pruned.reason),
    );
    const element = branch(node.pruned ? "finding.pruned" : "finding", head, () => [
      view.advice(node),
      view.frames(node),
      view.plots(node.plots),
      calls(node.evidence.filter((leaf) => leaf.kind === "tool_call")),
      Object.keys(node.metrics).length > 0 && branch("call", h("span.muted", "Metrics"), () => facts(node.metrics)),
    ]);
    element.firstChild.addEventListener("click", () => view.pick(node));
    return kept(node, element);
  }

  function question(node) {
    const pruned = node.findings.filter((found) => found.pruned).length;
    const head = line(
      node.value,
      node.text,
      tags(
        node.gate && "gate",
        node.weight !== 1 && `weight ${+figure(node.weight)}`,
        node.status !== "answered" && node.status,
        node.status === "answered" && pruned > 0 && `${pruned} pruned`,
      ),
    );
    return kept(
      node,
      branch(`question.${node.status}`, head, () => [
        node.status !== "answered" && h("p.muted", node.reasoning),
        view.advice(node),
        node.findings.map(finding),
        calls(node.attempts),
      ]),
    );
  }

  function skill(node) {
    const head = line(
      node.score,
      h("b", { title: node.id }, skillTitle(node.id)),
      tags(
        node.role,
        node.weight !== 1 && `weight ${+figure(node.weight)}`,
        node.status !== "ok" && node.status.replace("_", " "),
      ),
    );
    return kept(
      node,
      branch("skill", head, () => [
        h("p.muted", node.reasoning, " ", h("i", `Chosen because: ${node.routed_because}`)),
        view.advice(node),
        node.questions.map(question),
      ]),
    );
  }

  const skipped = Object.entries(tree.skipped_skills);
  const element = h(
    "div.tree",
    h("div.root", line(tree.root.score, h("b", "Final score "), h("span.muted", tree.root.reasoning))),
    h(
      "div.inside",
      byImportance(tree.root.skills).map(skill),
      skipped.length > 0 &&
        branch("skipped", h("span.muted", `${counted(skipped.length, "skill")} skipped`), () =>
          skipped.map(([id, reason]) => h("p.muted", h("b", skillTitle(id), ". "), reason)),
        ),
    ),
  );

  /** Open the branches that lead to a node, given from the skill down, and give the last. */
  function reveal(path) {
    for (const node of path) drawn.get(node.id).reveal();
    return drawn.get(path.at(-1).id);
  }
  return { element, reveal };
}
