"""The best that we could write in each tool that a user could pick instead.

Each function knows the one line shape that it reads, and returns Arrow tables of the values that runsift gives for it.
None records a row's file or line number, or copes with prefixes or damage.
"""

import re
from datetime import datetime

import duckdb
import jiter
import polars as pl
import pyarrow as pa

TIMERS, ADDED, COMPLETED, ITERATION = "time (ms) | ", "Added key: ", ": Completed store", "| iteration "
WANTED = {
    "timers": ["timers"],
    "prefixed": ["timers"],
    "barriers": ["barriers"],
    "mixed": ["timers", "barriers"],
    "iterations": ["metrics"],
}


def with_polars(files, kind):
    lines, line = pl.scan_lines([str(file) for file in files]), pl.col("line")

    def after(text, marker):
        return text.str.split_exact(marker, 1).struct.field("field_1")

    def before(text, marker):
        return text.str.split_exact(marker, 1).struct.field("field_0")

    def time(text):
        return text.str.to_datetime("%Y-%m-%d %H:%M:%S,%3f", time_unit="us", cache=False).alias("time")

    def cells(frame, value):
        pair = pl.col("cell").str.split_exact(": ", 1).struct.rename_fields(["name", value])
        return frame.explode("cell").with_columns(pair).unnest("cell")

    halves = line.str.split_exact(" " + TIMERS, 1).struct.rename_fields(["head", "cell"])
    head = after(pl.col("head"), "]:") if kind == "prefixed" else pl.col("head")
    timers = lines.filter(line.str.contains(TIMERS, literal=True)).select(halves).unnest("line")
    timers = timers.select(
        time(head.str.slice(1, 23)),
        after(pl.col("head"), "rank=").cast(pl.Int32).alias("rank"),
        pl.col("cell").str.split(" | "),
    )
    halves = line.str.split_exact("store_based_barrier_key:", 1).struct.rename_fields(["head", "tail"])
    head, tail = pl.col("head"), pl.col("tail")
    barriers = lines.filter(line.str.contains("store_based_barrier_key:", literal=True)).select(halves).unnest("line")
    rank = pl.coalesce(after(tail, "rank: "), before(after(head, "Rank "), ":"))
    fields = lines.filter(line.str.contains(ITERATION, literal=True)).select(
        line.str.strip_chars(" |").str.split(" | ").alias("cell")
    )
    step = before(pl.col("cell").list.get(1).str.slice(10), "/").str.strip_chars().cast(pl.Int64).alias("step")
    queries = {
        "timers": cells(timers, "ms").with_columns(pl.col("ms").cast(pl.Float64)),
        "barriers": barriers.select(
            time(head.str.slice(0, 23)),
            rank.cast(pl.Int32).alias("rank"),
            before(tail, " ").cast(pl.Int32).alias("key"),
            head.str.ends_with(ADDED).alias("added"),
        ),
        "metrics": cells(fields.with_columns(step), "value")
        .drop_nulls()
        .with_columns(pl.col("value").str.strip_chars(" TFLOPS").cast(pl.Float64)),
    }
    frames = pl.collect_all([queries[table] for table in WANTED[kind]], engine="streaming")
    return dict(zip(WANTED[kind], frames, strict=True))


def with_duckdb(files, kind):
    lines = (
        f"read_csv({[str(file) for file in files]}, columns={{'line': 'VARCHAR'}}, delim='\x01', header=false, "
        "quote='', escape='', auto_detect=false)"
    )
    start = "strpos(line, ']:') + 3" if kind == "prefixed" else "2"
    queries = {
        "timers": f"""
            SELECT time, rank, split_part(cell, ': ', 1) AS name, split_part(cell, ': ', 2)::DOUBLE AS ms FROM (
                SELECT strptime(substr(line, {start}, 23), '%Y-%m-%d %H:%M:%S,%g') AS time,
                    split_part(split_part(line, 'rank=', 2), ' ', 1)::INT AS rank,
                    unnest(string_split(split_part(line, '{TIMERS}', 2), ' | ')) AS cell
                FROM {lines} WHERE contains(line, '{TIMERS}'))""",
        "barriers": f"""
            SELECT strptime(line[:23], '%Y-%m-%d %H:%M:%S,%g') AS time, contains(line, '{ADDED}') AS added,
                (CASE WHEN added THEN split_part(line, 'rank: ', 2)
                    ELSE split_part(split_part(line, 'Rank ', 2), ':', 1) END)::INT AS rank,
                split_part(split_part(line, 'barrier_key:', 2), ' ', 1)::INT AS key
            FROM {lines} WHERE contains(line, 'store_based_barrier_key:')""",
        "metrics": f"""
            SELECT step, split_part(cell, ': ', 1) AS name,
                split_part(split_part(cell, ': ', 2), 'T', 1)::DOUBLE AS value FROM (
                SELECT split_part(split_part(line, '{ITERATION}', 2), '/', 1)::BIGINT AS step,
                    unnest(string_split(line[2:-3], ' | ')) AS cell
                FROM {lines} WHERE contains(line, '{ITERATION}')) WHERE contains(cell, ': ')""",
    }
    with duckdb.connect(config={"preserve_insertion_order": False}) as database:
        return {table: database.sql(queries[table]).to_arrow_table() for table in WANTED[kind]}


_STAMP = r"(\d{4}-\d\d-\d\d [\d:,]{12})"
_TIMER_LINE = re.compile(rf"\[{_STAMP}.*? rank=(\d+) time \(ms\) (.*)")
_BARRIER_LINE = re.compile(
    rf"^{_STAMP} \S+ \S+ (?:Rank (\d+): \D*|Added key: \D*)(\d+) (?:to store for rank: (\d+))?", re.MULTILINE
)
_ITERATION_LINE = re.compile(r"^ (samples/sec: .*?iteration +(\d+)/.*)", re.MULTILINE)
_CELL = re.compile(r"(\w[^:|]*): +([\d.]+(?:E[-+]\d+)?)")


def with_re(files, kind):
    def time(text):
        return datetime.fromisoformat(text.replace(",", "."))

    def timers(text):
        for stamp, rank, cells in _TIMER_LINE.findall(text):
            when, who = time(stamp), int(rank)
            yield from ((when, who, name, float(ms)) for name, ms in _CELL.findall(cells))

    def barriers(text):
        return (
            (time(stamp), int(done or added), int(key), bool(added))
            for stamp, done, key, added in _BARRIER_LINE.findall(text)
        )

    def metrics(text):
        return (
            (int(step), name, float(value))
            for cells, step in _ITERATION_LINE.findall(text)
            for name, value in _CELL.findall(cells)
        )

    readers = {
        "timers": (timers, ["time", "rank", "name", "ms"]),
        "barriers": (barriers, ["time", "rank", "key", "added"]),
        "metrics": (metrics, ["step", "name", "value"]),
    }
    found = {table: [] for table in WANTED[kind]}
    for file in files:
        with file.open() as lines:
            while text := "".join(lines.readlines(1 << 22)):
                for table, parts in found.items():
                    read, names = readers[table]
                    if columns := list(zip(*read(text), strict=True)):
                        parts.append(pa.table(columns, names))
    return {table: pa.concat_tables(parts) for table, parts in found.items()}


def states_with_jiter(files):
    return pa.concat_tables(pa.Table.from_pylist(jiter.from_json(file.read_bytes())["log_history"]) for file in files)


def states_with_duckdb(files):
    row = "STRUCT(epoch DOUBLE, grad_norm DOUBLE, learning_rate DOUBLE, loss DOUBLE, step BIGINT)[]"
    source = (
        f"read_json({[str(file) for file in files]}, columns={{'log_history': '{row}'}}, maximum_object_size=200000000)"
    )
    with duckdb.connect() as database:
        return database.sql(f"SELECT unnest(log_history, recursive := true) FROM {source}").to_arrow_table()


def plain_read(files):
    """One thread, one reused buffer, and nothing done with the bytes."""
    buffer, total = bytearray(1 << 18), 0
    for file in files:
        with file.open("rb", buffering=0) as stream:
            while count := stream.readinto(buffer):
                total += count
    return total
