"""One gap, from its proposals to the decision on each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from harness_agent.audit.planted import SOUND
from harness_agent.bootstrap import ALPHA, MIN_ITEMS
from harness_agent.evidence import Role
from harness_agent.improve import recalibration, writing
from harness_agent.improve.drills import ANSWERED, Drill
from harness_agent.improve.gaps import Gap
from harness_agent.improve.guard import guard
from harness_agent.improve.marks import Examples, gain
from harness_agent.improve.rated import Rated
from harness_agent.improve.recalibration import Knob, Proposal
from harness_agent.improve.record import Decision
from harness_agent.improve.workshop import Rendered, Workshop, as_marks
from harness_agent.judge.client import Judge
from harness_agent.run_plan import RunPlan

_REMEMBERED = 3
"""Earlier proposals that the judge is told of."""


def decision(gap: Gap, verdict: str, reason: str, **evidence: object) -> Decision:
    known = {"kind": gap.kind, "subject": gap.subject, "gap": gap.description, "verdict": verdict, "reason": reason}
    return Decision.model_validate(known | evidence)


@dataclass
class Panel:
    shop: Workshop
    judge: Judge | None
    rated: Rated | None
    held_out_worlds: int
    earlier: Sequence[Decision]
    spend_ratings: Callable[[], None]
    """Called before the held-out ratings are looked at."""

    def obstacle(self, gap: Gap, plan: RunPlan) -> str:
        """Why nothing can be proposed, if that is plain without trying."""
        if not gap.drill:
            assert self.rated
            if not self.rated.held_cases:
                return f"It takes {MIN_ITEMS} rated cases that no round has used to test a change, and one to fit it."
            if self.rated.stale([plan]) and not self.rated.videos:
                return "The run was scored with other thresholds. Score it again, or give --results and --manifest."
        elif not gap.scenes:
            return "No example with a known answer can be rendered for it."
        elif not gap.missed:
            return "It doesn't show on rendered clips under the present plan, so no known answer says what to change."
        elif not (self.judge or self._knobs(gap, plan)):
            return "No threshold bears on it. It takes a new skill, which a judge can write: name one with --judge."
        return ""

    def decide(self, gap: Gap, plan: RunPlan) -> Iterator[Decision]:
        """A new threshold is the smaller change, so the judge is asked only if none is admitted."""
        if knobs := self._knobs(gap, plan):
            examples = self._examples(gap, gap.drill)
            if not (proposal := recalibration.recalibrate(plan, knobs, examples)):
                reason = f"No value of {len(knobs)} settings does better on the examples for fitting without harm."
                yield decision(gap, "no proposal", reason, proposed_by="recalibration")
            else:
                replaces = {knob.key: knob.value for knob in knobs if knob.key in proposal.changes.settings}
                made = self._admit(gap, plan, proposal, examples)
                yield made.model_copy(update={"proposed_by": "recalibration", "replaces": replaces})
                if made.verdict == "admitted":
                    return
        if self.judge and (gap.kind in ("no core skill", "ratings") or (gap.drill and gap.drill.fault)):
            yield self._written(self.judge, gap, plan).model_copy(update={"proposed_by": self.judge.choice.model})

    def _written(self, judge: Judge, gap: Gap, plan: RunPlan) -> Decision:
        if not gap.drill and not (self.rated and self.rated.videos):
            return decision(gap, "no proposal", "A new skill must see the rated videos: give --results and --manifest.")
        # Whichever skill catches the fault, it is caught.
        examples = self._examples(gap, gap.drill and Drill(gap.drill.target, fault=gap.drill.fault))
        refused = [
            {"skill": each.changes.recipes, "reason": each.reason}
            for each in self.earlier
            if each.subject == gap.subject and each.verdict == "turned down" and each.changes and each.changes.recipes
        ]
        variants = writing.variants(writing.write_skill(judge, plan, gap, examples, refused[-_REMEMBERED:]))
        if proposal := recalibration.best_of(plan, [[each] for each in variants], examples):
            return self._admit(gap, plan, proposal, examples)
        reason = "It does no better even on the examples that it was written from, or it harms their sound clips."
        return decision(gap, "turned down", reason, changes=variants[0])

    def _examples(self, gap: Gap, drill: Drill | None) -> Examples:
        if drill:
            return Rendered(self.shop, drill, gap.missed, gap.scenes, self.held_out_worlds)
        assert self.rated
        return self.rated

    def _knobs(self, gap: Gap, plan: RunPlan) -> list[Knob]:
        if not gap.drill:
            assert self.rated
            skills = self.rated.most_at_odds()
            retuned = skills[:1] if self.rated.videos else []
            return [*recalibration.weights(plan, skills), *recalibration.thresholds(plan, retuned)]
        if gap.drill.skill:
            skills = [gap.drill.skill]
        elif gap.kind == "missed" and not gap.drill.fault:  # Of the final score, which rests on the core's.
            skills = [each for each, role in self.shop.roles[gap.scenes[0]].items() if role == Role.CORE]
        else:
            return []
        pruning = recalibration.verifier_rules(plan) if gap.drill.target in (ANSWERED.test, SOUND.test) else ()
        return [*recalibration.thresholds(plan, skills), *pruning]

    def _admit(self, gap: Gap, plan: RunPlan, proposal: Proposal, examples: Examples) -> Decision:
        decided = partial(decision, gap, changes=proposal.changes, fit=proposal.fit)
        if not gap.drill:
            self.spend_ratings()
        present, after = examples.held_out([plan, plan.changed(proposal.changes)])
        if isinstance(after, str):
            return decided("turned down", f"It fails on a held-out example: {after}")
        held = gain(as_marks(present), after, examples.target)
        figures = (
            f"On held-out examples, {held}: better in {held.groups_better} of {len(held.groups)} "
            f"{'worlds' if gap.drill else 'cases'} and worse in {held.groups_worse} (p = {held.p_value:.2g})."
        )
        if not held.beyond_noise:
            return decided("turned down", f"{figures} That is not beyond noise (p ≤ {ALPHA}).", held_out=held)
        checked = guard(self.shop, plan, proposal.changes, gap.scenes, self.rated if gap.drill else None)
        if checked.worse:
            reason = f"{figures} But it makes {len(checked.worse)} other trials worse, such as {checked.worse[0]}."
            return decided("turned down", reason, held_out=held, guard=checked)
        reason = f"{figures} None of {checked.trials} other trials gets worse."
        return decided("admitted", reason, held_out=held, guard=checked)
