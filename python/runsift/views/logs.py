"""The tables of a run, with the look-ups that every view needs."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from runsift.findings import Evidence
from runsift.run import Run
from runsift.views.columns import Array, Columns, Series, line_of, source_of

_DOCUMENTS = ("json", "trainer-state")


class Logs:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.timers, self.barriers, self.metrics = Columns(run.timers), Columns(run.barriers), Columns(run.metrics)
        self.events, self.facts = Columns(run.events), Columns(run.facts)
        self._metrics: dict[tuple[str, ...], Series] = {}
        self.paths = Columns(run.sources).labels("source")
        self.formats: list[str | None] = run.sources["format"].to_pylist()

    @cached_property
    def is_document(self) -> Array:
        """For each source, whether it is a JSON document, which records a state and not a course of events."""
        return np.array([name in _DOCUMENTS for name in self.formats], bool)

    def metric(self, *names: str) -> Series:
        if names not in self._metrics:
            self._metrics[names] = Series(self.metrics, self.metrics.where("name", names))
        return self._metrics[names]

    def timer(self, names: Collection[str]) -> Series:
        return Series(self.timers, self.timers.where("name", names))

    def event(self, *kinds: str) -> Series:
        return Series(self.events, self.events.where("kind", kinds))

    def fact(self, key: str) -> dict[int, str]:
        """The last value of a fact in each source that has it."""
        rows = np.fromiter(self.facts.find_text("key", key), np.int64)
        last_rows = dict(zip(self.facts.take("source", rows).tolist(), rows.tolist(), strict=True))
        return {source: self.run.facts["value"][row].as_py() for source, row in last_rows.items()}

    def setting(self, *keys: str, source: int | None = None) -> int | None:
        """The last whole number given to one of these arguments, in any source or in one."""
        texts = [text for key in keys for origin, text in self.fact(key).items() if source in (None, origin)]
        numbers = [text for text in (text.removesuffix(".0") for text in texts) if text.isdecimal() and len(text) < 18]
        return int(numbers[-1]) if numbers else None

    @cached_property
    def _fact_bounds(self) -> Array:
        return np.searchsorted(self.facts.take("source"), np.arange(len(self.paths) + 1))

    def facts_of(self, source: int) -> dict[str, str]:
        start, end = self._fact_bounds[source : source + 2].tolist()
        rows = self.run.facts.slice(start, end - start)
        return dict(zip(rows["key"].to_pylist(), rows["value"].to_pylist(), strict=True))

    def evidence(self, position: Any, text: str) -> Evidence:
        source = int(source_of(position))
        return Evidence(self.paths[source], None if self.is_document[source] else int(line_of(position)), text)
