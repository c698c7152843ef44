"""numpy's view of the tables.

Columns are read straight from their Arrow buffers, chunk by chunk. pyarrow's own conversions import pandas where it is
installed, which takes longer than checking a small run.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]

NULL = -1
"""A null in an array of whole numbers or dictionary codes. A null time is NaN."""

_LINE_BITS = 32


def position(source: Any, line: Any) -> Any:
    """One number for a place in the input. Every table is sorted by it."""
    return (np.asarray(source, np.int64) << _LINE_BITS) + line


def source_of(positions: Any) -> Any:
    return positions >> _LINE_BITS


def line_of(positions: Any) -> Any:
    return positions & ((1 << _LINE_BITS) - 1)


class Columns:
    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self._starts = np.cumsum([0, *map(len, table.column(0).chunks)])
        self._buffers: dict[str, list[tuple[Array, Array | None]]] = {}
        self._labels: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _chunks(self, name: str) -> list[tuple[Array, Array | None]]:
        """The values of each chunk, with its packed validity bits if it has nulls."""
        if name not in self._buffers:
            column = self._table[name]
            kind = getattr(column.type, "index_type", column.type)
            dtype = np.dtype(f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.bit_width // 8}")
            self._buffers[name] = [
                (np.frombuffer(data, dtype, len(chunk)), np.frombuffer(valid, np.uint8) if chunk.null_count else None)
                for chunk in column.chunks
                for valid, data in [chunk.buffers()[:2] if len(chunk) else (b"", b"")]
            ] or [(np.empty(0, dtype), None)]
        return self._buffers[name]

    def labels(self, name: str) -> list[str]:
        """The dictionary of a column, which all its chunks share."""
        if name not in self._labels:
            chunks = self._table[name].chunks
            self._labels[name] = chunks[0].dictionary.to_pylist() if chunks else []
        return self._labels[name]

    def take(self, name: str, rows: Array | None = None, null: int = NULL) -> Array:
        """The values or dictionary codes in `rows`, which are sorted, or in every row."""
        count, chunks = len(self) if rows is None else len(rows), self._chunks(name)
        if self._table[name].null_count == len(self) > 0:
            return np.full(count, null, chunks[0][0].dtype)
        taken = np.empty(count, chunks[0][0].dtype)
        bounds = (self._starts if rows is None else np.searchsorted(rows, self._starts)).tolist()
        for (values, valid), start, low, high in zip(chunks, self._starts, bounds, bounds[1:], strict=False):
            if low < high:
                local = slice(None) if rows is None else rows[low:high] - start
                taken[low:high] = values[local]
                if valid is not None:
                    taken[low:high][np.unpackbits(valid, count=len(values), bitorder="little")[local] == 0] = null
        return taken

    def times(self, rows: Array | None = None) -> Array:
        """Seconds since 1970."""
        micros = self.take("time", rows)
        seconds: Array = micros / 1e6
        seconds[micros == NULL] = np.nan
        return seconds

    def maximum(self, name: str) -> int:
        return max(int(values.max(initial=0)) for values, _ in self._chunks(name))

    def select(self, name: str, wanted: Callable[[Array], Array]) -> Array:
        """The rows whose value passes a test. A null is tested as 0."""
        found = [
            np.flatnonzero(wanted(values)) + at
            for (values, _), at in zip(self._chunks(name), self._starts, strict=False)
        ]
        return np.concatenate(found)

    def where(self, name: str, labels: Collection[str]) -> Array:
        """The rows of a dictionary column without nulls that hold one of `labels`."""
        is_wanted = np.array([label in labels for label in self.labels(name)], bool)
        codes = np.flatnonzero(is_wanted).tolist()
        if not codes:
            return np.empty(0, np.int64)
        return self.select(name, (lambda values: values == codes[0]) if len(codes) == 1 else is_wanted.take)

    def objects(self, name: str, rows: Array) -> list[Any]:
        """Python values, for a few rows."""
        if pa.types.is_dictionary(self._table[name].type):
            codes, dictionary = self.take(name, rows).tolist(), self._table[name].chunks
            labels = {code: dictionary[0].dictionary[code].as_py() for code in set(codes) - {NULL}}
            return [labels.get(code) for code in codes]
        null = int(np.iinfo(np.int32).min)
        return [None if value == null else value for value in self.take(name, rows, null).tolist()]

    def find_text(self, name: str, text: str) -> Iterator[int]:
        """The rows of a text column that hold exactly `text`."""
        wanted = np.frombuffer(text.encode(), np.uint8)
        for chunk, start in zip(self._table[name].chunks, self._starts, strict=False):
            if len(chunk):
                _, offsets, data = chunk.buffers()
                offsets, data = np.frombuffer(offsets, np.int32, len(chunk) + 1), np.frombuffer(data, np.uint8)
                rows = np.flatnonzero(np.diff(offsets) == len(wanted))
                matches = (data[offsets[rows, None] + np.arange(len(wanted))] == wanted).all(axis=1)
                yield from (rows[matches] + start).tolist()


@dataclass(frozen=True)
class Series:
    """Some rows of `timers`, `barriers` or `metrics`. A column is fetched when it is first used."""

    table: Columns
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, kept: Array | slice) -> "Series":
        """Keep some rows, in their order."""
        rows = self.rows[kept]
        return self if len(rows) == len(self) else Series(self.table, rows)

    def column(self, name: str) -> Array:
        return self.table.take(name, self.rows)

    @cached_property
    def source(self) -> Array:
        return self.column("source")

    @cached_property
    def position(self) -> Array:
        """In a JSON document, the index of the entry stands for the line."""
        line = self.column("line")
        if (in_json := line == NULL).any():
            line = np.where(in_json, self.column("entry"), line)
        return np.asarray(position(self.source, line))

    @cached_property
    def time(self) -> Array:
        return self.table.times(self.rows)

    @cached_property
    def rank(self) -> Array:
        return self.column("rank")

    @cached_property
    def step(self) -> Array:
        return self.column("step")

    @cached_property
    def value(self) -> Array:
        return self.column("value")

    def beside(self, other: "Series") -> Array:
        """The value that `other` has on the same line or in the same entry as each row, or NaN."""
        if not len(other):
            return np.full(len(self), np.nan)
        if np.array_equal(self.position, other.position):
            return other.value
        at = np.minimum(np.searchsorted(other.position, self.position), len(other) - 1)
        return np.where(other.position[at] == self.position, other.value[at], np.nan)
