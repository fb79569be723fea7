"""The scene taxonomy: scenes, things, routes and wordings, read from `config/` or from a user's copy."""

from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from harness_agent.case import FileName
from harness_agent.files import read_toml, validate
from harness_agent.run_plan import Table
from harness_agent.simulator import surfaces
from harness_agent.simulator.meshes import Part
from harness_agent.simulator.textures import Colour
from harness_agent.taxonomy import LEADERBOARD_COLUMNS, Family, Law, parse_keys

OWN = "own"
"""Stands for a colour that is drawn for each copy of a thing."""
Metres = Annotated[float, Field(gt=0, le=100)]
Names = Annotated[list[str], Field(min_length=1)]
Route = Annotated[
    list[Annotated[str, AfterValidator(lambda move: "+".join(parse_keys(move)))]],
    BeforeValidator(lambda typed: typed.split() if isinstance(typed, str) else typed),
    Field(min_length=1, max_length=100),
]
Routes = Annotated[list[Route], Field(min_length=1)]


class Prop(Table):
    thing: str
    count: int = Field(default=1, ge=1, le=20)
    by_wall: bool = False
    at: list[Metres] = Field(default_factory=list)
    along: bool = False
    """Faces along the street, not toward its middle."""


class Process(Table):
    name: str
    thing: str
    shows: Literal["fire", "filling tank"]


class Polygon(Table):
    colour: str
    points: list[tuple[float, float]] = Field(min_length=3)


class Scene(Table):
    settings: Names
    """What an image model is asked for."""
    signs: list[str] = Field(default_factory=list)
    """The detector's classes that mark a photograph as of this kind."""
    moves: str = "walk"
    floor: str
    floor_tile: Metres
    walls: str
    wall_height: tuple[Metres, Metres]
    roofed: bool = False
    half_width: Metres | None = None
    margin: tuple[Metres, Metres]
    table: str | None = None
    actor: str | None = None
    avatar: str | None = None
    props: list[Prop] = Field(min_length=2, max_length=12)
    targets: Names
    changes: Names
    laws: list[Law] = Field(min_length=1)
    processes: list[Process] = Field(min_length=1)
    overlay: list[Polygon] = Field(default_factory=list)


class Moves(Table):
    step: tuple[PositiveFloat, PositiveFloat]
    explore: Routes
    drift: Routes
    revisit: Routes
    look_away: Annotated[list[Annotated[Route, Field(max_length=2)]], Field(min_length=1)]


class Wording(Table):
    text: str
    outcome: str


class Change(Wording):
    motion: Literal["tip", "slide", "lift"]


class Experiment(Wording):
    body: str


class Photos(Table):
    changes: Names
    push: Wording
    movable: list[str]
    processes: dict[str, str]
    wanted_targets: Names
    wanted_processes: Names


class Catalogue(Table):
    paints: Names
    colours: dict[str, Colour]
    things: dict[str, Annotated[list[Part], Field(min_length=1)]]
    scenes: dict[FileName, Scene] = Field(min_length=1)
    moves: dict[str, Moves]
    changes: dict[str, Change]
    laws: dict[Law, Experiment]
    photos: Photos
    criteria: dict[Family, Names]

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        colours = [*self.colours, OWN]
        wanted: list[tuple[str, Any, Any]] = [
            ("paints", self.paints, self.colours),
            ("photos.changes", self.photos.changes, self.changes),
            ("criteria", LEADERBOARD_COLUMNS, self.criteria),
            ("moves", ["walk"], self.moves),
            *((f"things.{name}", [part.colour for part in parts], colours) for name, parts in self.things.items()),
        ]
        for name, scene in self.scenes.items():
            things = [prop.thing for prop in scene.props] + [each.thing for each in scene.processes] + scene.targets
            wanted += [
                (f"scenes.{name}", [*things, *filter(None, (scene.table, scene.actor, scene.avatar))], self.things),
                (f"scenes.{name}.moves", [scene.moves], self.moves),
                (f"scenes.{name}.floor", [scene.floor], surfaces.FLOORS),
                (f"scenes.{name}.walls", [scene.walls], surfaces.WALLS),
                (f"scenes.{name}.changes", scene.changes, self.changes),
                (f"scenes.{name}.laws", scene.laws, self.laws),
                (f"scenes.{name}.overlay", [polygon.colour for polygon in scene.overlay], colours),
            ]
        for field, names, known in wanted:
            if unknown := [name for name in names if name not in known]:
                raise ValueError(f"{field}: there is no {str(unknown[0])!r}; there are {', '.join(known)}")
        if flat := [name for name, parts in self.things.items() if parts[0].shape in ("front", "side")]:
            raise ValueError(f"things.{flat[0]}: the first part must be a solid")
        return self


def load_catalogue(path: Path | None = None) -> Catalogue:
    config = Path(str(resources.files("harness_agent.config")))
    built_in, own = read_toml(config / "things.toml"), read_toml(path or config / "scenes.toml")
    added = {name: built_in[name] | own[name] for name in ("colours", "things") if isinstance(own.get(name), dict)}
    return validate(Catalogue, built_in | own | added, path or "scenes.toml")
