"""Turns a golden file's inputs into the common observations and actions."""

import numpy as np

from envwrappers import Interaction

BUTTONS = ["attack", "back", "forward", "jump", "left", "right", "sneak", "sprint", "use", "drop"]
BUTTONS += ["inventory", *(f"hotbar.{slot}" for slot in range(1, 10))]
INTERACTION_OF_ID = dict(zip((-1, 0, 2, 3, 4, 5, 6), Interaction, strict=True))


def observation(io, row, step):
    goal = io["goal_index"][row, step]
    return {
        "pov": io["frames"][io["frame_index"][row, step]],
        "goal_view": io["goal_images"][goal],
        "goal_mask": io["goal_masks"][goal],
        "interaction": INTERACTION_OF_ID[io["obj_id"][row, step]],
    }


def previous_action(io, row, step):
    buttons = dict(zip(BUTTONS, io["prev_buttons"][row, step], strict=True))
    return {**buttons, "camera": io["prev_camera"][row, step]}


def infer_row(policy, io, row, steps):
    policy.reset()
    return [
        policy.infer(observation(io, row, step), previous_action(io, row, step))
        for step in range(steps)
    ]


def assert_matches(results, io, row, tolerance):
    computed = {
        "camera_logp": [each.camera_logp for each in results],
        "buttons_logp_sub": [each.buttons_logp[::40] for each in results],
        "buttons_argmax": [each.buttons_logp.argmax() for each in results],
        "exist": [[np.log(each.visibility) - np.log1p(-each.visibility)] for each in results],
        "point": [each.point[::-1] for each in results],  # The release's order is (y, x).
        "bbox": [each.bbox for each in results],
    }
    for name, values in computed.items():
        np.testing.assert_allclose(
            values, io[name][row, : len(results)], 0, tolerance, err_msg=name
        )
    if len(results) == io["frame_index"].shape[1]:
        np.testing.assert_allclose(
            results[-1].buttons_logp, io["buttons_logp_last"][row], 0, tolerance
        )
