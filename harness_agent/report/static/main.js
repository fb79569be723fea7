// Shows the view that the address names, so that Back works and any view can be linked to.

const TITLE = document.title;

function viewAt(where) {
  const [model, id] = [where.get("model"), where.get("case")];
  const entry = CASES_BY_ID.get(id);
  if (model != null && !STANDINGS.has(model)) return h("p.note", `This run has no model called ${model}.`);
  if (id != null && !entry) return h("p.note", `This run has no case called ${id}.`);
  if (model != null && entry) return rolloutView(model, entry, parseInt(where.get("sample")), where.get("node"));
  if (model != null) return modelView(model);
  if (entry) return caseView(entry);
  return where.get("view") === "cases" ? casesView() : leaderboardView();
}

function route() {
  const where = new URLSearchParams(location.hash.slice(1));
  // A browser allows only so many players, and keeps a removed one until it is emptied.
  for (const video of MAIN.querySelectorAll("video")) {
    video.removeAttribute("src");
    video.load();
  }
  document.title = [where.get("model"), where.get("case"), TITLE].filter(Boolean).join(" · ");
  fill(MAIN, viewAt(where));
  scrollTo(0, 0);
}

MAIN.before(
  h(
    "nav",
    h(
      "div.row",
      h("b", "harnesseval"),
      link({}, "Leaderboard"),
      link({ view: "cases" }, "Cases"),
      h(
        "span.muted",
        [
          SUMMARY.dataset_id,
          `plan ${SUMMARY.plan}`,
          SUMMARY.judge ? `judged by ${SUMMARY.judge}` : "measured, with no judge",
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    ),
  ),
);
addEventListener("hashchange", route);
route();
