"""Writes the tables to files, in constant memory."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from runsift.errors import RunsiftError
from runsift.files import StrPath, replacing
from runsift.redact import SUSPECT, redact, redact_value
from runsift.run import TABLES, Paths, read_in_pieces, require_recognised

FORMATS = ("parquet", "arrow", "csv")
# A spreadsheet runs a cell that starts like this, unless it is a number.
_FORMULA, _NUMBER = r"^\s*[=+@-]|^[\t\r]", r"^-[0-9.]*([eE][-+]?[0-9]+)?$"


def export(
    paths: Paths, output: StrPath, *, format: str = "parquet", threads: int | None = None, patterns: Sequence[str] = ()
) -> dict[str, Path]:
    """Write each table to `output/NAME.FORMAT`, with secrets redacted, and return the paths by table."""
    if format not in FORMATS:
        raise ValueError(f"the format must be one of {', '.join(FORMATS)}")
    targets = {name: Path(output, f"{name}.{format}") for name in TABLES}
    pieces = read_in_pieces(paths, threads, patterns)
    # Files are renamed only after all have been written and closed.
    with ExitStack() as renames, ExitStack() as files:
        writers: dict[str, Any] = {}
        sources, last_argument = [], ""
        for piece in pieces:
            sources.append(piece.sources)
            for name, target in targets.items():
                table = getattr(piece, name)
                if name == "facts" and table.num_rows:
                    table, last_argument = _redact_facts(table, last_argument), table["value"][-1].as_py()
                table = _prepared(table, format, quotes_input=name == "events")
                if name not in writers:
                    writers[name] = files.enter_context(
                        _writer(renames.enter_context(replacing(target)), table.schema, format)
                    )
                if table.num_rows:
                    writers[name].write_table(table)
        require_recognised(sources)
        _spare_inputs(sources, list(targets.values()))
    return targets


def _spare_inputs(sources: list[pa.Table], targets: list[Path]) -> None:
    """An earlier export that lies among the logs may be replaced, but a log of the same name may not."""
    existing = {target.resolve() for target in targets if target.exists()}
    for file in (file for table in sources for file in table.to_pylist() if existing and file["recognised"]):
        if Path(file["source"]).resolve() in existing:
            raise RunsiftError(f"will not overwrite {file['source']}, which is an input; choose another folder")


def _writer(path: Path, schema: pa.Schema, format: str) -> Any:
    if format == "arrow":
        return pa.ipc.new_file(str(path), schema)
    if format == "csv":
        from pyarrow import csv

        return csv.CSVWriter(str(path), schema)
    from pyarrow import parquet

    # Without Arrow's schema, labels come back as text, and not as dictionaries that differ from group to group.
    labels = [field.name for field in schema if pa.types.is_dictionary(field.type) or field.name == "key"]
    deltas = {field.name: "DELTA_BINARY_PACKED" for field in schema if field.name in ("line", "time", "rank", "step")}
    return parquet.ParquetWriter(
        path, schema, store_schema=False, use_dictionary=labels, column_encoding=deltas, write_statistics=list(deltas)
    )


def _prepared(table: pa.Table, format: str, quotes_input: bool) -> pa.Table:
    for index, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        if pa.types.is_dictionary(field.type) and column.num_chunks:
            labels = column.chunk(0).dictionary
            labels = _redacted(labels, pc.match_substring_regex(labels, SUSPECT), labels) if quotes_input else labels
            labels = _inert(labels) if format == "csv" else labels
            chunks = [pa.DictionaryArray.from_arrays(chunk.indices, labels, safe=False) for chunk in column.chunks]
            column = pa.chunked_array(chunks, field.type)
        if pa.types.is_dictionary(field.type) and format == "arrow":
            # An Arrow file allows one dictionary per column, and each piece has its own.
            column = column.cast(pa.string())
        elif format == "csv" and pa.types.is_string(field.type):
            column = _inert(column)
        table = table.set_column(index, field.name, column)
    return table


def _inert(texts: pa.Array) -> pa.Array:
    is_formula = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)


def _redacted(values: pa.Array, suspect: pa.Array, names: pa.Array) -> pa.Array:
    pairs = list(zip(names.filter(suspect).to_pylist(), values.filter(suspect).to_pylist(), strict=True))
    safe = {(name, value): redact(value) if name == value else redact_value(name, value) for name, value in set(pairs)}
    return pc.replace_with_mask(values, suspect, pa.array([safe[pair] for pair in pairs], pa.string()))


def _redact_facts(facts: pa.Table, last_argument: str) -> pa.Table:
    keys, values = facts["key"].combine_chunks(), facts["value"].combine_chunks()
    # In a list of arguments, the one before names the value.
    previous = pa.concat_arrays([pa.array([last_argument]), values[:-1]])
    follows_flag = pc.and_(pc.starts_with(previous, "-"), pc.utf8_is_digit(pc.utf8_slice_codeunits(keys, -1)))
    for names in (keys, pc.if_else(follows_flag, previous, "")):
        labels = names.dictionary_encode()
        suspect = pc.match_substring_regex(labels.dictionary, SUSPECT).take(labels.indices)
        values = _redacted(
            values, pc.or_(suspect, pc.match_substring_regex(values, SUSPECT)) if names is keys else suspect, names
        )
    return facts.set_column(facts.schema.get_field_index("value"), "value", values)
