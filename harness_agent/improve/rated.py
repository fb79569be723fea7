"""Rated examples: pairs of the run's own videos, of which people preferred one."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from harness_agent.audit.trial import Examiner
from harness_agent.bootstrap import MIN_ITEMS
from harness_agent.case import Case
from harness_agent.errors import InputError
from harness_agent.evaluator import Evaluator, chunk_spans, decode
from harness_agent.evidence import Root, SkillNode
from harness_agent.files import digest
from harness_agent.improve.marks import Attempt, Mark, Marks, Trial
from harness_agent.improve.measurements import Profile, profile
from harness_agent.improve.rehearsal import KeptBench, sit, under
from harness_agent.improve.workshop import Workshop
from harness_agent.manifest import Manifest
from harness_agent.rating.agreement import FINAL, RatedPair, disagreements
from harness_agent.registry import load_skills
from harness_agent.rollouts import Found, Rollout
from harness_agent.run_plan import RunPlan
from harness_agent.runs import Run
from harness_agent.scoring import score_root
from harness_agent.skill import Context
from harness_agent.store import Place
from harness_agent.tools.workbench import Workbench
from harness_agent.video import read_image

_SCREENED, _PROFILED = 6, 3


class Video(NamedTuple):
    case: Case
    initial_image: Path | None
    rollout: Rollout

    def bench(self, evaluator: Evaluator) -> Workbench:
        clip = decode(self.rollout)[0]
        chunks = chunk_spans(clip, len(self.case.chunks), self.rollout.metadata().concat.last_frames)
        initial = read_image(self.initial_image) if self.initial_image else clip.details[0]
        return KeptBench(clip, initial, chunks, evaluator.models)


def videos_of(run: Run, pairs: Sequence[RatedPair], manifest: Manifest, found: Found) -> dict[Place, Video]:
    cases, videos = {case.case_id: case for case in manifest.cases}, {}
    for place in _places(pairs):
        samples = found.rollouts.get(place.model_id, {}).get(place.case_id, ())
        rollout = next((each for each in samples if each.sample == place.sample), None)
        if not rollout or rollout.digest() != run.folder.tree(place).hashes.video:
            raise InputError(f"--results doesn't hold the video of {place.name} by {place.model_id} that was rated")
        videos[place] = Video(case := cases[place.case_id], manifest.initial_image(case), rollout)
    return videos


def split(cases: Collection[str], spent: Collection[str]) -> tuple[list[str], list[str]]:
    """Cases to fit to, and cases to hold out: half, where there are enough that no round has used."""
    unseen = sorted(set(cases) - set(spent), key=digest)
    held = unseen[: max(len(cases) // 2, MIN_ITEMS)]
    held = held if MIN_ITEMS <= len(held) < len(cases) else []
    return sorted(set(cases) - set(held)), sorted(held)


class Rated:
    target = "agreement with the ratings"

    def __init__(
        self,
        shop: Workshop,
        run: Run,
        pairs: Sequence[RatedPair],
        videos: Mapping[Place, Video],
        spent: Collection[str],
    ) -> None:
        self.pairs = [pair for pair in pairs if pair.credit(FINAL) is not None]
        self.videos = videos
        self.fit_cases, self.held_cases = split({pair.pair.case_id for pair in self.pairs}, spent)
        self.fitted = [pair for pair in self.pairs if pair.pair.case_id not in self.held_cases]
        self._shop, self._scored_under = shop, run.folder.roster().settings
        self._roots = {place: run.folder.tree(place).root for place in _places(self.pairs)}

    def screen(self, plans: Sequence[RunPlan]) -> list[Attempt]:
        return self._attempts("Screening thresholds", self._worst()[:_SCREENED], plans)

    def fit(self, plans: Sequence[RunPlan]) -> list[Attempt]:
        return self._attempts("Scoring rated videos", self.fitted, plans)

    def held_out(self, plans: Sequence[RunPlan]) -> list[Attempt]:
        held = [pair for pair in self.pairs if pair.pair.case_id in self.held_cases]
        return self._attempts("Testing on other rated cases", held, plans)

    def profiles(self) -> dict[str, Profile]:
        names, videos = [], []
        for number, rated in enumerate(self._worst()[:_PROFILED], 1):
            sides = [rated.pair.a, rated.pair.b][:: 1 if rated.votes_a > rated.votes_b else -1]
            for side, verdict in zip(sides, ("people prefer this", "people like this less"), strict=True):
                videos.append(video := self.videos[rated.pair.place(side)])
                names.append(f"pair {number} ({video.case.family}, {len(video.case.chunks)} chunks): {verdict}")
        return dict(zip(names, self._shop.run("Measuring examples", _profile, videos), strict=True))

    def _worst(self) -> list[RatedPair]:
        return sorted(self.fitted, key=lambda pair: pair.credit(FINAL) or 0)

    def most_at_odds(self) -> list[str]:
        """The skills that side against people in the pairs for fitting, by how strongly in all."""
        against = {
            skill.id: sum(
                abs(a - b) for a, b in (pair.scores[skill.id] for pair in disagreements(self.fitted, skill.id))
            )
            for place in _places(self.fitted)
            for skill in self._roots[place].skills
        }
        return sorted(against, key=lambda skill_id: -against[skill_id])

    def stale(self, plans: Sequence[RunPlan]) -> list[str]:
        """The skills whose stored answers don't hold under every one of the plans."""
        contents = [self._scored_under, *(plan.content for plan in plans)]
        ids = {*load_skills(plans[0]), *(skill_id for content in contents for skill_id in _recipes(content))}
        return sorted(each for each in ids if len({_bearing_on(each, content) for content in contents}) > 1)

    def _attempts(self, doing: str, pairs: Sequence[RatedPair], plans: Sequence[RunPlan]) -> list[Attempt]:
        places, stale = _places(pairs), self.stale(plans)
        fresh: list[list[list[SkillNode]]] = [[[]] * len(plans)] * len(places)
        if stale:
            fresh = self._shop.run(doing, partial(_measure, plans, stale), [self.videos[place] for place in places])
        attempts: list[Attempt] = []
        for number, plan in enumerate(plans):
            roots = {
                place: _rescored(self._roots[place], plan, stale, nodes[number])
                for place, nodes in zip(places, fresh, strict=True)
            }
            failed = [root.reasoning for root in roots.values() if root.score is None]
            attempts.append(failed[0] if failed else self._marks(pairs, roots))
        return attempts

    def _marks(self, pairs: Sequence[RatedPair], roots: Mapping[Place, Root]) -> Marks:
        marks = {}
        for rated in pairs:
            places = [rated.pair.place(side) for side in (rated.pair.a, rated.pair.b)]
            a, b = (roots[place].score or 0 for place in places)
            credit = rated.model_copy(update={"scores": {FINAL: (a, b)}}).credit(FINAL) or 0
            name = " against ".join(f"{place.model_id}/{place.name}" for place in places)
            margin = (a - b) * (rated.votes_a - rated.votes_b) / (rated.votes_a + rated.votes_b)
            marks[Trial(rated.pair.case_id, self.target, FINAL, "", name)] = Mark(credit, margin)
        return marks


def _places(pairs: Sequence[RatedPair]) -> list[Place]:
    return sorted({rated.pair.place(side) for rated in pairs for side in (rated.pair.a, rated.pair.b)})


def _recipes(content: Mapping[str, Any]) -> dict[str, object]:
    return content.get("library", {}).get("recipes", {})


def _bearing_on(skill_id: str, content: Mapping[str, Any]) -> str:
    own = content["skills"].get(skill_id, {})
    shared = content["tools"], content["verifier"]
    return digest([shared, own.get("enabled", True), own.get("params", {}), _recipes(content).get(skill_id)])


def _measure(plans: Sequence[RunPlan], stale: list[str], evaluator: Evaluator, video: Video) -> list[list[SkillNode]]:
    bench, evaluators = video.bench(evaluator), (under(evaluator, plan) for plan in plans)
    return [sit(each, Examiner(each).exam(video.case, *stale), bench).skills for each in evaluators]


def _profile(evaluator: Evaluator, video: Video) -> Profile:
    return profile(Context(video.case, video.bench(evaluator)))


def _rescored(root: Root, plan: RunPlan, stale: list[str], fresh: list[SkillNode]) -> Root:
    nodes = [*(node for node in root.skills if node.id not in stale), *fresh]
    weighted = [node.model_copy(update={"weight": plan.settings(node.id).weight}) for node in nodes]
    formulas = {node.id: load_skills(plan)[node.id].score for node in nodes if node.own_formula}
    return score_root(root.model_copy(update={"skills": weighted}), formulas)
