"""A sudden jump of the loss, far outside the run's own noise.

Each loss is compared with the median of those just before it, on a log scale. A spike is at least 25% and eight times
the local noise above that, well beyond the run's other jumps, and large beside the run's mean loss. Jumps that keep
coming back, as with batches sorted by length, are the run's noise. A jump that never comes down is left to
`divergence`.

One spike that recovers is mostly harmless. Look at the data at that step. If spikes multiply, lower the learning rate
or Adam's beta2, or clip harder.
"""

from collections.abc import Iterator

import numpy as np

from runsift.checks._curve import point, shaped_curve
from runsift.findings import Finding, counted
from runsift.views import Views
from runsift.views.robust import median, noise, quantile

JUMP = 1.25
SIGMAS = 8
OF_MEAN_LOSS = 0.1


def check(views: Views) -> Iterator[Finding]:
    curve = shaped_curve(views, 8)
    level = np.log(curve.value)
    width = int(np.clip(len(level) // 8, 3, 20))
    blocks = level[: len(level) // width * width].reshape(-1, width)
    before = np.maximum(np.arange(len(level)) // width - 1, 0)
    # On a steep curve the last block lies far above where the loss has got to.
    just_before = np.maximum(np.roll(level, 1), np.roll(level, 2))
    baseline = np.minimum(quantile(blocks, 0.5)[before], just_before)
    excess = np.where(np.arange(len(level)) < width, 0, level - baseline)
    rises = np.diff(blocks)
    local_noise = np.maximum(quantile(np.abs(rises - quantile(rises, 0.5)[:, None]), 0.5)[before], noise(level))
    is_high = excess > np.maximum(np.log(JUMP), SIGMAS * local_noise)
    is_high &= curve.value - np.exp(baseline) > OF_MEAN_LOSS * median(curve.value)
    high = np.flatnonzero(is_high)
    episodes = np.split(high, np.flatnonzero(np.diff(high) > 2) + 1) if len(high) else []
    if not episodes:
        return
    # In a sawtooth or a heavy tail there is always another jump nearly as high.
    jumps = np.sort(np.diff(level))[::-1]
    ordinary = jumps[max(3, len(level) // 100)]
    gaps = np.diff([episode[0] for episode in episodes])
    is_regular = len(gaps) >= 2 and np.ptp(gaps) <= 1
    spikes = [
        episode
        for episode in episodes
        if excess[episode].max() > 2 * ordinary
        and (
            len(level) - episode[0] <= width
            or level[episode[-1] :].min() < baseline[episode[0]] + excess[episode].max() / 2
        )
    ]
    if not spikes or is_regular:
        return
    largest = max(spikes, key=lambda episode: excess[episode].max())
    first, peak = int(largest[0]), int(largest[np.argmax(level[largest])])
    step, others = (
        int(curve.step[first]),
        f" There are {counted(len(spikes), 'spike')} in all." if len(spikes) > 1 else "",
    )
    message = f"The loss jumps from {np.exp(baseline[first]):.4g} to {curve.value[peak]:.4g} at step {step}.{others}"
    advice = (
        "Look at the data at that step. If spikes recur, lower the learning rate or clip harder. "
        f"{views.last_checkpoint(step)}"
    )
    yield Finding("loss-spike", "warning", message, advice, [point(views, curve, peak)], step)
