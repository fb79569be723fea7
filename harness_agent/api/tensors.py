"""Frames as a training loop holds them, turned into RGB bytes. What could be read in two ways is refused."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.errors import InputError

Layout = Literal["THWC", "TCHW", "CTHW"]
ValueRange = tuple[float, float]
_LAYOUTS: tuple[Layout, ...] = ("THWC", "TCHW", "CTHW")
_OVERSHOOT, _OVERSHOOTING_SHARE = 0.1, 0.05
"""A decoder overshoots its range here and there. More than this share of a frame, this far out, is another range."""


def rgb_frames(frames: Any, layout: Layout | None, value_range: ValueRange | None) -> Iterator[Image]:
    """One at a time, so that a long clip is never copied whole. `frames` is an array, a tensor, or a list of frames."""
    if value_range is not None and not (len(value_range) == 2 and -np.inf < value_range[0] < value_range[1] < np.inf):
        raise InputError(f"value_range is {value_range}; expected black and white, such as (0, 1) or (-1, 1)")
    if not hasattr(frames, "shape"):
        if isinstance(frames, str) or not isinstance(frames, Sequence):
            raise InputError(f"frames is a {type(frames).__name__}; expected an array, a tensor, or a list of frames")
        sizes = set()
        for image in (rgb_image(frame, value_range, "a frame", layout) for frame in frames):
            sizes.add(image.shape[:2])
            if len(sizes) > 1:
                raise InputError(f"frames must be of one size, not {' and '.join(map(str, sizes))}")
            yield image
        return
    chosen = _layout(tuple(frames.shape), [layout] if layout else _LAYOUTS, "frames")
    for index in range(frames.shape[chosen.index("T")]):
        frame = _array(frames[:, index] if chosen == "CTHW" else frames[index])
        yield _bytes(frame if chosen == "THWC" else frame.transpose(1, 2, 0), value_range, "frames")


def rgb_image(image: Any, value_range: ValueRange | None, name: str, layout: Layout | None = None) -> Image:
    array = _array(image)
    chosen = _layout(array.shape, [layout.replace("T", "")] if layout else ["HWC", "CHW"], name)
    return _bytes(array if chosen == "HWC" else array.transpose(1, 2, 0), value_range, name)


def _layout(shape: tuple[int, ...], layouts: Sequence[str], name: str) -> str:
    if unknown := {*layouts} - {*_LAYOUTS, "HWC", "CHW"}:
        raise InputError(f"layout is {unknown.pop()!r}; expected {', '.join(_LAYOUTS)}")
    fitting = [layout for layout in layouts if len(layout) == len(shape) and shape[layout.index("C")] == 3]
    if fitting == ["THWC", "CTHW"] and shape[1] != 3:  # Three frames, since no video is three pixels wide.
        return "THWC"
    if len(fitting) > 1:
        raise InputError(f"{name} has the shape {shape}, which could be {' or '.join(fitting)}; give the layout")
    if not fitting or 0 in shape:
        one_by_one = " Score a batch one video at a time." * (len(shape) == 5)
        raise InputError(f"{name} has the shape {shape}; expected {' or '.join(layouts)}, with C = 3.{one_by_one}")
    return fitting[0]


def _array(frame: Any) -> Array:
    if hasattr(frame, "detach"):  # A torch tensor, told without importing torch.
        frame = frame.detach().cpu()
        return np.asarray((frame.float() if frame.is_floating_point() else frame).numpy())
    return np.asarray(frame)


def _bytes(frame: Array, value_range: ValueRange | None, name: str) -> Image:
    if frame.dtype == np.uint8:
        return np.ascontiguousarray(frame)
    if value_range is None:
        # Not even the values tell: a bright frame in (-1, 1) lies within (0, 1).
        raise InputError(f"{name} is {frame.dtype}; give value_range, such as (0, 1), (-1, 1) or (0, 255)")
    if not np.isfinite(frame).all():
        raise InputError(f"{name} holds NaN or infinity")
    black, white = value_range
    if white - black >= 255 and np.abs(frame).max() <= 1 + _OVERSHOOT and (frame % 1).any():
        raise InputError(f"{name} would be all but black in the value_range {value_range}; is it in (0, 1) or (-1, 1)?")
    shares = (frame.astype(np.float32) - black) / (white - black)
    outside = np.abs(shares - 0.5) > 0.5 + _OVERSHOOT
    if outside.mean() > _OVERSHOOTING_SHARE:
        raise InputError(f"{name} has values from {frame.min():g} to {frame.max():g}, but value_range is {value_range}")
    return np.ascontiguousarray(np.rint(255 * shares.clip(0, 1)), np.uint8)
