"""The one list of failure modes. docs/failures.md shows it, and a test keeps it in step with the skills."""

from typing import NamedTuple


class FailureMode(NamedTuple):
    name: str
    title: str
    meaning: str
    """One sentence, in which `{it}` is the object concerned."""
    remedy: str
    """What to do. `{redo}` says where to regenerate from, and `{cut}` where to cut as well, if that leaves anything."""

    @property
    def description(self) -> str:
        return self.meaning.replace("{it}", "an object")


def _modes(*rows: tuple[str, str, str]) -> dict[str, FailureMode]:
    return {row[0]: FailureMode(row[0], title_of(row[0]), *row[1:]) for row in rows}


def title_of(name: str) -> str:
    return name.replace("_", " ").replace("non rigid", "non-rigid").capitalize()


# fmt: off
GROUPS = {
    "Following the action": _modes(
        ("ignored_action", "What was asked for doesn't happen.",
         "{redo}, with stronger action guidance, and check that the action reaches the model."),
        ("wrong_direction", "The camera moves against the command.",
         "Check the sign of this key in the model's controls. {redo}."),
        ("wrong_move", "The camera makes another move, in place of the commanded one or mixed into it.",
         "Check how keys map to the model's controls, above all steps against turns. {redo}."),
        ("incomplete_move", "The commanded move is too small, lacks a part, or is a zoom in place of a step.",
         "{redo}, with a larger step or turn for each key."),
        ("late_response", "The commanded move starts late.",
         "Check that each command is aligned with its chunk's frames. {redo}."),
        ("off_path", "The camera strays from the given poses.",
         "Check the poses' convention (camera to world; x right, y down, z forward). {redo}."),
        ("wrong_order", "The commanded moves come in another order.",
         "Check that the chunks are sent and joined in order, with equal lengths or their frame counts."),
        ("poor_steering", "The camera follows the route little or no better than one motion held throughout would.",
         "Mend the chunks that score lowest, and check that one command doesn't run on into the next."),
        ("camera_moved", "The camera moves when it should stay still.",
         "{redo}, with the camera locked, or a fixed camera named in the prompt."),
        ("target_drift", "The change happens somewhere other than at {it}.",
         "{redo}, with the target named by its look and place."),
        ("extra_event", "Something happens that wasn't asked for, away from {it}.",
         "{redo}, with the prompt saying that everything else stays still."),
        ("sudden_change", "The state of {it} jumps, with no states in between.",
         "{redo}, with the motion itself described, or more frames for it."),
        ("change_undone", "The change to {it} doesn't last.",
         "{cut}, with the final state described."),
        ("wrong_outcome", "What happens to {it} is of another kind or size than was asked.",
         "{redo}, with the outcome spelled out."),
        ("broken_constraint", "Something happens that the case forbids.",
         "{redo}, with the constraint in the prompt or the negative prompt."),
    ),
    "Keeping the world": _modes(
        ("never_left", "The view never leaves, so the world's consistency isn't put to the test.",
         "{redo}, with larger or longer camera moves."),
        ("never_returned", "The view never comes back to {it}.",
         "Check that opposite keys move the camera equally far. {redo}."),
        ("world_reset", "The view that the camera comes back to is another place.",
         "{redo}, with the earlier view kept in the model's context."),
        ("mirrored_world", "The view that the camera comes back to is a mirror image.",
         "Look for flips in the training augmentation. {redo}."),
        ("changed_layout", "On return, things are no longer where they were.",
         "{redo}, with the earlier view kept in the model's context."),
        ("changed_appearance", "On return, things no longer look as they did.",
         "{redo}, with the earlier view kept in the model's context."),
        ("frozen_process", "Out of view, {it} stops.",
         "{redo}, with the prompt saying that it goes on while unseen."),
        ("reset_process", "After being out of view, {it} is back in an earlier state.",
         "{redo}, conditioned on its last seen state rather than the first frame."),
        ("style_drift", "Later views lose the style of the opening one.",
         "{cut}, with the initial image kept in the model's context."),
        ("colour_drift", "The same surfaces change colour.",
         "{cut}, or match the later frames' colours to the first."),
        ("changed_scene", "Surroundings that should stay as they are turn into something else.",
         "{cut}, with the surroundings named in the prompt."),
        ("wrong_start", "The first frame isn't the initial image.",
         "Check that the model is given this case's image, and that no opening frames are dropped."),
        ("cut", "The video cuts to another shot.",
         "{cut}, with one continuous shot asked for."),
    ),
    "Objects and physics": _modes(
        ("vanished_object", "With nothing to hide it, {it} vanishes.",
         "{cut}, with it named in the prompt."),
        ("appeared_object", "Out of nowhere, {it} appears.",
         "{cut}, with the prompt saying that nothing is added."),
        ("doubled_object", "A double of {it} appears.",
         "{cut}, with the number of them stated."),
        ("changed_identity", "The look of {it} changes until it is another thing.",
         "{cut}, with a description or a reference image of it."),
        ("teleported_object", "Without travelling there, {it} changes place.",
         "{cut}, with slower motion or a higher frame rate."),
        ("wobbling_object", "Though it is solid, {it} bends to and fro.",
         "{cut}, with less motion or more sampling steps."),
        ("non_rigid_scene", "Parts of the scene slide against each other.",
         "{redo}, with slower camera motion, or conditioned on depth."),
        ("broken_law", "The motion of {it} breaks a law of physics.",
         "{redo}, with the expected motion described or given as a path."),
        ("effect_before_cause", "The response comes before its cause.",
         "Check that no opening frames are dropped. {redo}, with the cause described first."),
        ("unnatural_motion", "People, animals or machines don't move in their own way.",
         "{redo}, with a simpler or slower movement."),
    ),
    "The picture": _modes(
        ("lost_detail", "The picture is soft or garbled from the first frame.",
         "Generate at a higher resolution, and leave out upscaling and sharpening."),
        ("growing_blur", "The picture grows softer.",
         "{cut}, with more sampling steps or a fresh sharp frame to go on from."),
        ("melted_structure", "Structure melts into plain patches.",
         "{cut}, with a fresh sharp frame to go on from."),
        ("malformed_detail", "Hands, faces, lettering or machinery are malformed.",
         "{redo}, with them larger in the frame, or at a higher resolution."),
        ("noise", "The picture is grainy.",
         "Denoise it, or generate with more sampling steps."),
        ("blocking", "The picture has seams on a regular grid.",
         "Encode it from the source at a higher bit rate, and let a tiled decoder's tiles overlap."),
        ("bad_exposure", "Much of the picture turns pure black or white.",
         "{cut}, with lower guidance."),
        ("flicker", "The light of the whole picture pulses.",
         "Run a deflicker filter over it. {redo} if that fails."),
        ("stutter", "The picture sticks in the midst of motion.",
         "Look for frames repeated where chunks are joined or the rate is converted, and drop or interpolate them."),
        ("shake", "The view shakes.",
         "Stabilise it. {redo} if that fails."),
        ("jump", "The view leaps in one step.",
         "{cut}, with more overlap between chunks."),
        ("warping", "Shapes boil or warp in a way that no motion explains.",
         "{cut}, with slower motion or more sampling steps."),
    ),
    "Other reasons for a low score": _modes(
        ("no_motion", "Nothing moves, so there is no motion to judge.",
         "{redo}, with more motion, and check that one frame wasn't written over and over."),
        ("too_short", "The video has too few different frames to answer a question.",
         "Generate a longer clip, or one with more different frames a second."),
        ("unanswerable", "The video doesn't show what a question asks about, which counts as 0.",
         "Watch it: if the thing asked about is there, give the case a `target_box`. {redo} if it is not."),
        ("unverified", "Every finding for a question was pruned, which counts as 0.",
         "Watch it: a picture too plain, dark or broken to measure does this. {redo} if it is."),
        ("small_faults", "Several faults, each too small to name, add up.",
         "Start with the skill's weakest answer."),
        ("unmet_expectation", "An expectation that has no name of its own isn't met.",
         "{redo}."),
    ),
}
# fmt: on

MODES = {name: mode for group in GROUPS.values() for name, mode in group.items()}


def mode_of(name: str) -> FailureMode:
    """A name that isn't in the list is a plugin's own."""
    return MODES.get(name) or FailureMode(name, title_of(name), f"{title_of(name)} is found.", "{cut}.")
