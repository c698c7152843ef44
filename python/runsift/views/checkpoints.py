"""The checkpoint to go back to."""

import re

import numpy as np

from runsift.views.attempts import Attempts
from runsift.views.columns import NULL, Series, line_of
from runsift.views.logs import Logs

_TRAINER_FOLDER = re.compile(r"(?:.*/)?checkpoint-(\d{1,15})(?=/)")


def last_checkpoint(
    logs: Logs, attempts: Attempts, progress: Series, state: int | None, before_step: int | None
) -> str:
    limit = np.inf if before_step is None else before_step
    which = "The last checkpoint" + ("" if before_step is None else " before that")
    saves = logs.event("checkpoint")
    step = saves.step
    if len(progress):
        # A message without a step belongs to the progress line before it.
        before = np.maximum(np.searchsorted(progress.position, saves.position) - 1, 0)
        step = np.where((step == NULL) & (progress.source[before] == saves.source), progress.step[before], step)
    if len(usable := np.flatnonzero((step < limit) & ((step != NULL) | (before_step is None)))):
        last = usable[np.lexsort((step[usable], attempts.of(saves.position[usable])))[-1]]
        [target] = logs.events.objects("target", saves.rows[last : last + 1])
        name = (
            ", ".join(part for part in (f"step {step[last]}" if step[last] != NULL else "", target) if part)
            or "logged at"
        )
        return f"{which} is {name} ({logs.paths[saves.source[last]]}:{line_of(saves.position[last])})."
    folders = [(int(found[1]), found[0]) for path in logs.paths if (found := _TRAINER_FOLDER.match(path))]
    if folders := [folder for folder in folders if folder[0] < limit]:
        return f"{which} is {max(folders)[1]}."
    interval = logs.setting("save_steps", source=state) if state is not None else None
    if before_step is not None and interval and interval < before_step:
        folder = f"checkpoint-{(before_step - 1) // interval * interval}"
        return f"With save_steps {interval}, the last checkpoint before that is {folder}, if it was kept."
    return "The logs show no checkpoint" + ("." if before_step is None else " before that.")
