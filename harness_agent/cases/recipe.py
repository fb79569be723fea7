"""What a build is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_agent import values as rules
from harness_agent.errors import InputError
from harness_agent.settings import PathName, checked

MAX_COUNT = 100_000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Each means what the flag of that name means."""

    count: int | None = None
    seed: int = 0
    families: Sequence[str] = ()
    scenes: Sequence[str] = ()
    taxonomy: PathName | None = None
    rollouts: bool = False
    images: PathName | None = None
    image_model: str | None = None
    image_url: str | None = None
    image_size: str | None = None

    def __post_init__(self) -> None:
        checked("seed", self.seed, rules.seed)
        if (checked("count", self.count, rules.positive(int)) or 0) > MAX_COUNT:
            raise InputError(f"--count is at most {MAX_COUNT:,}")
        if self.images and self.image_model:
            raise InputError("give --images or --image-model, not both")
        if self.rollouts and (self.images or self.image_model):
            raise InputError("--rollouts goes only with rendered cases: a photograph has no true rollout")
        if (self.image_url or self.image_size) and not self.image_model:
            raise InputError("--image-url and --image-size need --image-model, with the model's name")
        if self.image_model and not self.count:
            raise InputError("--image-model needs --count, since each image may be paid for")
