"""What the tables mean. Each view is worked out once, when a rule first asks for it."""

from functools import cached_property

import numpy as np

from runsift.run import Run
from runsift.views import checkpoints, environment
from runsift.views.attempt import Attempt
from runsift.views.attempts import Attempts, split_attempts
from runsift.views.barriers import latest_barriers
from runsift.views.columns import Series, source_of
from runsift.views.ending import Ending, judge
from runsift.views.events import Event, thinned_events
from runsift.views.identity import Identity
from runsift.views.ledger import Ledger, build_ledger
from runsift.views.logs import Logs
from runsift.views.loss import Curve, evaluation_curve, fullest_state, training_curve
from runsift.views.progress import Setbacks, progress_lines, setbacks

_SIGNS_OF_A_JOB = (
    "launch",
    "arguments",
    "training-starts",
    "communicator",
    "deepspeed-version",
    "overflow",
    "checkpoint",
)


class Views:
    def __init__(self, run: Run) -> None:
        self.logs = Logs(run)
        self._attempts: dict[int, Attempt] = {}

    @cached_property
    def progress(self) -> Series:
        return progress_lines(self.logs)

    @cached_property
    def _setbacks(self) -> Setbacks:
        return setbacks(self.logs, self.progress)

    @cached_property
    def _events(self) -> list[Event]:
        return thinned_events(self.logs)

    @cached_property
    def attempts(self) -> Attempts:
        return split_attempts(self.logs, self._events, self.progress, self._setbacks.restarts)

    @cached_property
    def _events_by_attempt(self) -> list[list[Event]]:
        groups: list[list[Event]] = [[] for _ in range(self.attempts.count)]
        numbers = self.attempts.of(np.array([event.position for event in self._events], np.int64))
        for event, number in zip(self._events, numbers.tolist(), strict=True):
            groups[number].append(event)
        return groups

    def attempt(self, number: int) -> Attempt:
        if number not in self._attempts:
            barriers = latest_barriers(self.logs, self.attempts, number)
            identity = Identity(self.logs, self._events_by_attempt[number], barriers)
            self._attempts[number] = Attempt(self.logs, identity, self.attempts.within(self.progress, number), barriers)
        return self._attempts[number]

    @property
    def last_attempt(self) -> Attempt:
        return self.attempt(self.attempts.count - 1)

    @cached_property
    def ending(self) -> Ending:
        """The last attempt decides."""
        return self.ending_of(self.attempts.count - 1)

    def ending_of(self, number: int) -> Ending:
        logs, attempt = self.logs, self.attempt(number)
        trained = bool(logs.timers or logs.barriers or self.progress or self.loss or logs.event(*_SIGNS_OF_A_JOB))
        is_last = number == self.attempts.count - 1
        return judge(attempt, self._reached_the_end(attempt, number) or (is_last and self._state_is_final), trained)

    def _reached_the_end(self, attempt: Attempt, number: int) -> bool:
        """A marker counts unless training went on after it, as it does after a first stage or a first epoch."""
        lines = attempt.progress
        summaries = self.attempts.within(self.logs.metric("train_steps_per_second"), number)
        markers = [event.position for event in attempt.of_kind("finished", "clean-exit")]
        markers += summaries.position[~self.logs.is_document[summaries.source]].tolist()
        if markers and len(self._later_in_file(lines, max(markers))) <= 1:
            return True
        total = lines.beside(self.logs.metric("total_steps"))
        counts_epochs = (
            len(self._setbacks.new_epochs) > 0 or (lines.beside(self.logs.metric("epoch", "Epoch"))[:1] % 1 == 0).any()
        )
        return bool(((lines.step >= total) & (total > 0)).any()) and not counts_epochs

    @staticmethod
    def _later_in_file(lines: Series, place: int) -> Series:
        return lines[(lines.position > place) & (lines.source == source_of(place))]

    @cached_property
    def state(self) -> int | None:
        return fullest_state(self.logs)

    @cached_property
    def _state_is_final(self) -> bool:
        if self.state is None:
            return False
        done, planned = (self.logs.setting(key, source=self.state) or 0 for key in ("global_step", "max_steps"))
        return self.state in self.logs.metric("train_loss", "total_flos").source or done >= planned > 0

    @cached_property
    def ledger(self) -> Ledger:
        return build_ledger(self.logs, self.attempts, self.progress)

    @cached_property
    def loss(self) -> Curve:
        return training_curve(self.logs, self.attempts, self.state, self._setbacks.new_epochs)

    @cached_property
    def evaluation_loss(self) -> Curve:
        return evaluation_curve(self.logs, self.attempts, self.state, self.loss)

    @cached_property
    def members(self) -> list[environment.Member]:
        return environment.members(self.logs, self._events_by_attempt[-1])

    def last_checkpoint(self, before_step: int | None = None) -> str:
        """A sentence that names the last checkpoint that was saved, or the last one before a step."""
        return checkpoints.last_checkpoint(self.logs, self.attempts, self.progress, self.state, before_step)
