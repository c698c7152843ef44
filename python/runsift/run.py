"""From paths to tables."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from runsift import _core
from runsift.errors import RunsiftError
from runsift.files import StrPath
from runsift.progress import progress_bar

if TYPE_CHECKING:
    import pyarrow as pa

Paths = StrPath | Iterable[StrPath]

# Enough to make large batches, and a few tens of megabytes.
_STREAMED_ROWS = 500_000


@dataclass(frozen=True, repr=False)
class Run:
    """What was logged, as Arrow tables. docs/tables.md describes their columns."""

    timers: pa.Table
    barriers: pa.Table
    metrics: pa.Table
    events: pa.Table
    facts: pa.Table
    sources: pa.Table

    @classmethod
    def from_streams(cls, streams: Mapping[str, _core.Stream]) -> Run:
        import pyarrow as pa

        return cls(**{name: pa.RecordBatchReader.from_stream(stream).read_all() for name, stream in streams.items()})

    def _row_counts(self) -> dict[str, int]:
        return {name: getattr(self, name).num_rows for name in TABLES}

    def __repr__(self) -> str:
        return f"<Run: {', '.join(f'{rows:,} {name}' for name, rows in self._row_counts().items())}>"

    def _repr_html_(self) -> str:
        from runsift.render.notebook import html_table

        return html_table(["table", "rows"], [(name, f"{rows:,}") for name, rows in self._row_counts().items()])


TABLES = tuple(field.name for field in fields(Run))


def path_list(paths: Paths) -> list[str]:
    # Scripts pass "~/logs" as a shell would take it.
    return [os.path.expanduser(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]  # noqa: PTH111


def pattern_list(patterns: Sequence[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def start_reading(paths: Paths, threads: int | None, patterns: Sequence[str], *, bounded: bool) -> _core.Reader:
    if threads is not None and threads < 1:
        raise ValueError("threads must be at least 1, or None for every core")
    return _core.Reader(path_list(paths), threads, pattern_list(patterns), bounded)


def _collect(reader: _core.Reader, max_rows: int) -> Iterator[Run]:
    done, total, _ = reader.progress()
    with progress_bar("Reading", total) as advance:
        while True:
            has_more = reader.advance(max_rows)
            before, (done, _, held) = done, reader.progress()
            advance(done - before)
            if held >= max_rows or not has_more:
                yield Run.from_streams(reader.flush())
            if not has_more:
                return


def finish_reading(reader: _core.Reader) -> Run:
    [run] = _collect(reader, sys.maxsize)
    return run


def read(paths: Paths, *, threads: int | None = None, patterns: Sequence[str] = ()) -> Run:
    """Parse a file, folder, glob or list of them. `-` is standard input.

    `threads=None` uses every core. Each of `patterns` is a regex whose named groups become metrics, except for `step`
    and `rank`, which fill those columns. A missing path raises `FileNotFoundError`. A file that cannot be read does not
    raise: its row of `sources` says what is wrong.
    """
    return finish_reading(start_reading(paths, threads, patterns, bounded=False))


def read_in_pieces(paths: Paths, threads: int | None, patterns: Sequence[str]) -> Iterator[Run]:
    """The rows of `read` as one or more runs, each of a bounded size."""
    return _collect(start_reading(paths, threads, patterns, bounded=True), _STREAMED_ROWS)


def scan(paths: Paths, table: str, *, threads: int | None = None, patterns: Sequence[str] = ()) -> pa.RecordBatchReader:
    """Stream one table of `read` in constant memory."""
    if table not in TABLES:
        raise ValueError(f"there is no table {table!r}; the tables are {', '.join(TABLES)}")
    pieces = read_in_pieces(paths, threads, patterns)
    import pyarrow as pa

    batches = (batch for piece in pieces for batch in getattr(piece, table).to_batches() if batch.num_rows)
    return pa.RecordBatchReader.from_batches(getattr(read([]), table).schema, batches)


def require_recognised(sources: Sequence[pa.Table]) -> None:
    """Raise unless something was recognised, because input that was not read must never pass."""
    if any(any(table["recognised"].to_pylist()) for table in sources):
        return
    files = [row for table in sources for row in table.to_pylist()]
    if not files:
        raise RunsiftError("nothing to read: there are no files")
    problem = next((f" ({row['source']}: {row['problem']})" for row in files if row["problem"]), "")
    where = files[0]["source"] if len(files) == 1 else f"{len(files)} files"
    if not problem and not any(row["bytes"] for row in files):
        raise RunsiftError(f"nothing to read: {where} {'is' if len(files) == 1 else 'are all'} empty")
    raise RunsiftError(f"nothing recognised in {where}{problem or '; a format of your own needs --pattern'}")
