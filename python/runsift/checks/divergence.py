"""A loss that rose from its best level and stayed up.

The curve is smoothed into about twenty medians. The last must be 25% above the lowest, by more than the run's noise
explains, and must have given back a tenth of what training had gained. A spike that is on its way down does not count.
It is an error if the loss doubled or ended above its start, and a warning otherwise.

A change of data or objective in mid-run looks the same. Otherwise go back to the last checkpoint before the rise, with
a lower learning rate, a longer warm-up or gradient clipping.
"""

from collections.abc import Iterator

import numpy as np

from runsift.checks._curve import point, shaped_curve
from runsift.findings import Finding
from runsift.views import Views
from runsift.views.robust import block_medians, noise

RISE = 1.25
SIGMAS = 6
GIVEN_BACK = 0.1


def check(views: Views) -> Iterator[Finding]:
    curve = shaped_curve(views, 8)
    width = max(len(curve) // 20, 3 if len(curve) >= 15 else 2)
    levels = block_medians(curve.value, width)
    lowest = int(np.argmin(levels))
    start, best, final = max(levels[0], curve.value[0]), levels[lowest], levels[-1]
    best_at = len(curve) % width + lowest * width
    # Noise is hard to judge from few points, and the lowest of many levels is low partly by chance.
    logs = np.log(curve.value)
    scatter = max(noise(logs), noise(logs[: max(best_at + width, 8)])) * (1.25 + 10 / len(curve)) / width**0.5
    is_recovering = final - best < (levels[lowest:].max() - best) / 4 and final < start
    # A sawtooth has been up here before, and came down again.
    came_down = (np.minimum.accumulate(levels[::-1])[::-1] < levels / RISE) & (
        np.minimum.accumulate(levels) < levels / RISE
    )
    is_cyclic = came_down.any() and final <= 1.1 * levels[came_down].max() and final < 2 * start
    if (
        np.log(final / best) < max(np.log(RISE), SIGMAS * scatter)
        or final - best < GIVEN_BACK * (start - best)
        or is_recovering
        or is_cyclic
    ):
        return
    still_fine = np.flatnonzero(curve.value <= best * np.exp(max(2 * scatter * width**0.5, 0.05)))
    first = min(int(still_fine.max(initial=best_at)) + 1, len(curve) - 1)
    step = int(curve.step[first])
    message = f"The loss rises from {best:.4g} to {final:.4g}, starting at step {step}, and stays up."
    advice = (
        f"Resume from before the rise with a lower learning rate or gradient clipping. {views.last_checkpoint(step)}"
    )
    evidence = [point(views, curve, first), point(views, curve, len(curve) - 1)]
    yield Finding("divergence", "error" if final > min(2 * best, start) else "warning", message, advice, evidence, step)
