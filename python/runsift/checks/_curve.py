"""What the rules on the shape of the loss curve share."""

import numpy as np

from runsift.findings import Evidence, NotChecked
from runsift.views import Views
from runsift.views.loss import Curve

_REWARDS = ("reward", "train/reward", "objective/rlhf_reward")


def optimises_reward(views: Views) -> bool:
    """A policy's loss starts near zero and may rise or turn negative while all is well."""
    return not set(_REWARDS).isdisjoint(views.logs.metrics.labels("name"))


def shaped_curve(views: Views, fewest: int) -> Curve:
    """The positive, finite losses, if there are enough of them to have a shape."""
    curve = views.loss[np.isfinite(views.loss.value)]
    if optimises_reward(views) or (curve.value < 0).any():
        raise NotChecked("this objective's loss may be zero or negative, so its shape says little; judge by the reward")
    if len(curve := curve[curve.value > 0]) < fewest:
        raise NotChecked(f"fewer than {fewest} losses are logged")
    return curve


def point(views: Views, curve: Curve, index: int, name: str = "loss") -> Evidence:
    norm = f", gradient norm {curve.gradient_norm[index]:.4g}" if curve.has_gradient_norm[index] else ""
    return views.logs.evidence(
        curve.position[index], f"step {curve.step[index]}: {name} {curve.value[index]:.4g}{norm}"
    )
