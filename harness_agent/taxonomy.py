"""The fixed vocabulary of cases: families, laws and keys."""

import re
from enum import StrEnum


class Family(StrEnum):
    EXPLORATORY = "exploratory_transition"
    INTENTIONAL = "intentional_transition"
    PHYSICAL = "physical_transition"
    DRIFT = "drift_resistance"
    RETURN = "return_revisit_consistency"
    OFFSCREEN = "offscreen_evolution"
    NO_ACTION = "no_action"


LEADERBOARD_COLUMNS = {
    Family.EXPLORATORY: "transition_exploratory",
    Family.INTENTIONAL: "transition_intentional",
    Family.PHYSICAL: "transition_physical",
    Family.DRIFT: "persistence_drift",
    Family.RETURN: "persistence_return",
    Family.OFFSCREEN: "persistence_offscreen",
}


def axis_of(family: Family) -> str | None:
    if family not in LEADERBOARD_COLUMNS:
        return None
    return "transition_correctness" if family.endswith("_transition") else "world_persistence"


class Law(StrEnum):
    PROJECTILE = "projectile_2d"
    PENDULUM = "pendulum_period_2d"
    SPRING = "spring_mass_vertical"
    BOUNCE = "ball_bounce_restitution"
    INCLINE = "incline_rolling_friction"
    SKID = "skid_brake_stop_distance"
    CARTS = "elastic_vs_inelastic_carts"
    BLOCKS = "block_collision_friction_2d"
    DROP_AND_LAUNCH = "drop_vs_horizontal_launch"


# A scene implies a law when its name holds a word from each group. The first match wins.
_SCENE_WORDS = {
    Law.DROP_AND_LAUNCH: [{"drop"}, {"launch"}],
    Law.PENDULUM: [{"pendulum"}],
    Law.PROJECTILE: [{"projectile"}],
    Law.SPRING: [{"spring"}, {"mass", "oscillator", "setup"}],
    Law.BOUNCE: [{"bounce", "bouncing"}],
    Law.INCLINE: [{"incline", "inclined"}],
    Law.SKID: [{"skid", "braking"}],
    Law.CARTS: [{"cart", "carts"}, {"collision", "elastic", "inelastic"}],
    Law.BLOCKS: [{"block", "blocks"}, {"collision"}],
}


def law_of_scene(scene: str) -> Law | None:
    words = set(re.findall(r"[a-z]+", scene.lower()))
    return next((law for law, groups in _SCENE_WORDS.items() if all(group & words for group in groups)), None)


# Each key drives one axis of camera motion, in one direction.
KEYS = {
    "W": ("forward", 1),
    "S": ("forward", -1),
    "A": ("sideways", -1),
    "D": ("sideways", 1),
    "left": ("yaw", -1),
    "right": ("yaw", 1),
    "up": ("pitch", 1),
    "down": ("pitch", -1),
}
_SPELLINGS = (
    {key.lower(): key for key in KEYS}
    | {"forward": "W", "backward": "S"}
    | {f"{prefix}_{key}": key for prefix in ("cam", "look", "yaw", "pitch") for key in ("left", "right", "up", "down")}
)


def snake_case(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def letters(name: str) -> str:
    """`Question ID`, `questionId` and `question_id` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def parse_keys(typed: str) -> tuple[str, ...]:
    """`Cam_Left + w` gives `("W", "left")`."""
    pressed = set()
    for part in typed.split("+"):
        if snake_case(part) not in _SPELLINGS:
            raise ValueError(f"unknown key {part.strip()!r}; the keys are {', '.join(KEYS)}, joined by +")
        pressed.add(_SPELLINGS[snake_case(part)])
    if len({KEYS[key][0] for key in pressed}) < len(pressed):
        raise ValueError(f"{typed!r} presses opposite keys at once")
    return tuple(key for key in KEYS if key in pressed)
