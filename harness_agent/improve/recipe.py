"""A skill written as data. Its words are only ever shown or looked up in the vocabulary, never run."""

import re
from collections.abc import Callable, Collection
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from harness_agent.case import AnySpelling
from harness_agent.evidence import FAULT_BELOW
from harness_agent.files import digest, validate
from harness_agent.improve.measurements import MEASURES, STATISTICS
from harness_agent.judge.client import Form
from harness_agent.skill import (
    Abstention,
    Answer,
    Case,
    Context,
    Family,
    Finding,
    Params,
    Question,
    Role,
    Routing,
    Sighting,
    Skill,
    listing,
    over_time,
    ramp,
)


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    """Not a constraint in the schema, since some servers refuse those on strings."""

    def check(text: str) -> str:
        if not (re.fullmatch(pattern, text) and text.isprintable()):
            raise ValueError(f"expected {expected}")
        return text

    return check


def _one_of(names: Collection[str]) -> Any:
    check = _matching("|".join(names), f"one of {', '.join(names)}")
    return Field(json_schema_extra={"enum": list(names)}), AfterValidator(check)


Name = Annotated[str, AnySpelling, AfterValidator(_matching(r"[a-z][a-z0-9_]{0,47}", "a short name in snake_case"))]
Line = Annotated[str, AfterValidator(_matching(r"\s*\S.{0,299}", "one line of up to 300 letters"))]


class Check(Form):
    text: Line = Field(description="A question to which a right video gives the answer yes")
    if_action_says: list[Line] = Field(max_length=8, description="Ask it only if the action has one of these phrases")
    measurement: Annotated[str, AnySpelling, *_one_of(MEASURES)]
    statistic: Annotated[str, AnySpelling, *_one_of(STATISTICS)]
    zero_at: float = Field(description="The answer is 0 at this value and beyond")
    one_at: float = Field(description="The answer is 1 at this value and beyond; between the two it is a straight line")
    weight: float = Field(gt=0, le=100)
    gate: bool = Field(description="A gate stays out of the mean, and caps the skill's score")
    fault: Name = Field(description="What a low answer is called")

    model_config = Params.model_config

    @model_validator(mode="after")
    def _sloping(self) -> Self:
        if self.zero_at == self.one_at:
            raise ValueError("zero_at and one_at must differ")
        return self

    def is_asked(self, case: Case) -> bool:
        said = " ".join([case.action.text, *(chunk.words for chunk in case.chunks)])
        found = (re.search(rf"(?i)(?<!\w){re.escape(phrase.strip())}(?!\w)", said) for phrase in self.if_action_says)
        return not self.if_action_says or any(found)


class Draft(Form):
    """What the judge writes."""

    name: Name
    purpose: Line = Field(description="What it checks")
    role: Annotated[Literal["core", "observation"], AnySpelling]
    families: list[Annotated[Family, AnySpelling]] = Field(description="Of the cases it applies to; empty for all")
    chunks: Annotated[Literal["any", "with", "without"], AnySpelling] = Field(
        description="Whether it applies to actions with or without a list of chunks"
    )
    questions: list[Check] = Field(min_length=1, max_length=12)

    model_config = Params.model_config


class Recipe(Draft):
    catches: list[Name] = Field(description="The planted faults that it was admitted for")


class Written(Skill[Params]):
    recipe: ClassVar[Recipe]
    worst_share = 0.5

    def applies(self, case: Case) -> Routing:
        recipe = self.recipe
        if recipe.families and case.family not in recipe.families:
            return Routing(None, f"It checks {listing(recipe.families)} cases; this one is {case.family}.")
        if recipe.chunks == ("without" if case.chunks else "with"):
            return Routing(None, f"It checks actions {recipe.chunks} chunks.")
        if recipe.role == "core" and not case.has_action:
            return Routing(None, "The case has no action.")
        if not self.decompose(case):
            return Routing(None, "The action has none of the phrases that its questions are for.")
        return Routing(Role(recipe.role), recipe.purpose)

    def decompose(self, case: Case) -> list[Question]:
        return [
            Question(id=f"measure:{n + 1}", text=check.text, weight=check.weight, gate=check.gate, about={"check": n})
            for n, check in enumerate(self.recipe.questions)
            if check.is_asked(case)
        ]

    def measure(self, question: Question, ctx: Context) -> Answer:
        check = self.recipe.questions[question.about["check"]]
        measure, name = MEASURES[check.measurement], check.measurement.replace("_", " ")
        times, values, confidence = measure.read(ctx)
        if not len(values):
            return Abstention(f"The video shows too little to measure its {name}.")
        figure, unit = float(STATISTICS[check.statistic](values)), measure.meaning.partition(";")[0]
        value = ramp(figure, check.zero_at, check.one_at)
        lost = (values - check.one_at) / (check.zero_at - check.one_at)
        # A fault that grows began well before it cost much.
        showing = times[lost >= min(max(lost.max() / 4, 0), 1 - FAULT_BELOW, lost.max())]
        telling = times[-1] if check.statistic == "last" else times[np.abs(values - figure).argmin()]
        return Finding(
            value=value,
            confidence=confidence,
            reasoning=(
                f"The {check.statistic} {name} is {figure:.3g} ({unit}), "
                f"where {check.one_at:.3g} is right and {check.zero_at:.3g} is wrong."
            ),
            frames=[Sighting(ctx.clip.index_at(telling), f"The frame nearest the {check.statistic} {name}.")],
            fault=check.fault,
            span=(showing[0], showing[-1]) if value < 1 else None,
            metrics={check.measurement: figure},
            plots=[over_time(name.capitalize(), unit, times, values)],
        )


def skill_of(data: dict[str, Any]) -> type[Written]:
    recipe = validate(Recipe, data, "its recipe")
    own = {"recipe": recipe, "catches": tuple(recipe.catches), "version": digest(recipe)[:8]}
    return type(recipe.name, (Written,), own | {"__doc__": recipe.purpose, "__module__": __name__})
