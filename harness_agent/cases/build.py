"""`cases build`: a balanced set of cases, the same for the same seed."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness_agent import values as rules
from harness_agent.arrays import Image
from harness_agent.cases import photos
from harness_agent.cases.album import Album
from harness_agent.cases.catalogue import Catalogue, load_catalogue
from harness_agent.cases.drafts import Draft
from harness_agent.cases.folder import MANIFEST, OURS, staged, write_case, write_manifest
from harness_agent.cases.layout import Layout
from harness_agent.cases.looking import Looker
from harness_agent.cases.recipe import Recipe
from harness_agent.cases.rendered import Shot, shoot
from harness_agent.errors import InputError
from harness_agent.files import digest_files
from harness_agent.run_plan import JudgeChoice
from harness_agent.settings import Options, checked
from harness_agent.simulator.specimen import Specimen
from harness_agent.taxonomy import LEADERBOARD_COLUMNS, Family, snake_case
from harness_agent.video import write_video

TRUE_ROLLOUTS = Path("rollouts", "simulator")
_DRAWS = 50
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Built:
    manifest: Path
    coverage: Counter[tuple[str, Family]]
    """The number of cases of each scene and family."""
    problems: list[str]
    """How the set falls short of what was asked for."""


def build_cases(root: Path, recipe: Recipe, options: Options, progress: Progress) -> Built:
    catalogue = load_catalogue(Path(recipe.taxonomy) if recipe.taxonomy else None)
    families = [Family(name) for name in _chosen("family", recipe.families, list(LEADERBOARD_COLUMNS))]
    scenes = _chosen("scene", recipe.scenes, list(catalogue.scenes))
    slots = balanced(recipe.count or len(scenes) * len(families), scenes, families, recipe.seed)
    entries: list[dict[str, Any]] = []
    coverage: Counter[tuple[str, Family]] = Counter()

    def add(draft: Draft, image: Image) -> str:
        case_id = f"{draft.family.split('_')[0]}-{draft.scene}-{recipe.seed}-{len(entries) + 1:04}"
        entry = write_case(folder, Specimen(draft.case(case_id, catalogue), (), 0, image))
        # So that `cases check` trusts the list of what is in view only while the image is this one.
        saved = digest_files([folder / entry["world"]["initial_observation"]["path"]])
        entry["non_model_facing"]["initial_state"]["image_sha256"] = saved
        entries.append(entry)
        coverage[draft.scene, draft.family] += 1
        return case_id

    with staged(root) as folder:
        if recipe.images or recipe.image_model:
            looker = Looker(options, root / OURS, catalogue)
            if recipe.images:
                found = photos.in_folder(Path(recipe.images), root, recipe.seed, list(catalogue.scenes))
            else:
                found = photos.commissioned(_endpoint(recipe, root), catalogue, slots, recipe.seed, progress)
            count = recipe.count or (len(found) if recipe.images else len(slots))
            surveyed = photos.survey(found, looker, count, scenes if recipe.scenes else (), progress)
            for draft, image in photos.drafts(surveyed, catalogue, families, count, recipe.seed):
                add(draft, image)
        else:
            for shot, image in _shots(catalogue, slots, recipe.seed):
                case_id = add(shot.draft, image)
                if recipe.rollouts:
                    write_video(folder / TRUE_ROLLOUTS / f"{case_id}.mp4", shot.film(), shot.fps)
                progress(len(entries), len(slots))
        if not entries:
            raise InputError("None of the images supports a case of the scenes and families that were asked for.")
        write_manifest(folder / MANIFEST, entries, f"built-{recipe.seed}")
    short = f"Only {len(entries)} of {recipe.count} cases were built: each needs an image of its own that supports it."
    return Built(root / MANIFEST, coverage, [short] * (len(entries) < (recipe.count or 0)))


def balanced(count: int, scenes: Sequence[str], families: Sequence[Family], seed: int) -> list[tuple[str, Family]]:
    """However many are taken, no scene, family or pair of the two has two more cases than another."""
    rng, period = np.random.default_rng(seed), math.lcm(len(scenes), len(families))
    rows, columns = rng.permutation(len(scenes)), rng.permutation(len(families))
    return [(scenes[rows[(n + n // period) % len(rows)]], families[columns[n % len(columns)]]) for n in range(count)]


def _shots(catalogue: Catalogue, slots: Sequence[tuple[str, Family]], seed: int) -> Iterator[tuple[Shot, Image]]:
    album = Album()
    for number, (scene, family) in enumerate(slots):
        for draw in range(_DRAWS):
            rng = np.random.default_rng([number, draw, seed])
            shot = shoot(Layout(catalogue, catalogue.scenes[scene], rng), scene, family)
            if len(shot.draft.anchors) > 1 and not album.twin_of(image := next(shot.film())):
                album.add(str(number), image)
                yield shot, image
                break
        else:
            raise InputError(f"scenes.{scene}: {_DRAWS} tries gave no new view with two things in it; add props")


def _chosen(kind: str, typed: Sequence[str], known: Sequence[str]) -> list[str]:
    """A family may be named by its first word."""
    spellings = {spelling: name for name in known for spelling in (name.split("_")[0], snake_case(name))}
    typed = [typed] if isinstance(typed, str) else typed
    if unknown := [name for name in typed if snake_case(name) not in spellings]:
        raise InputError(f"There is no {kind} {unknown[0]!r}; there are {', '.join(known)}")
    return [name for name in known if not typed or name in {spellings[snake_case(each)] for each in typed}]


def _endpoint(recipe: Recipe, root: Path) -> photos.Painter:
    from harness_agent.judge.images import ImageEndpoint

    url = checked("image_url", recipe.image_url, rules.url)
    choice = JudgeChoice(model=recipe.image_model or "", url=url, folder=root / OURS / "images", timeout=600)
    return ImageEndpoint(choice, recipe.image_size)
