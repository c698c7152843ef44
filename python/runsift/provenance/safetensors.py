"""The header of a safetensors file: which tensor lies where."""

import math
import re
from dataclasses import dataclass
from io import FileIO
from typing import Any

from runsift.errors import RunsiftError
from runsift.provenance.canonical import parse

SUFFIX = ".safetensors"
HEADER_LIMIT = 100_000_000  # The format's own.
MAX_DIMENSIONS = 64
# A type's name holds its width in bits, so types newer than this code work too.
_DTYPE = re.compile(r"BOOL|(?:BF|[CFIU])([1-9][0-9]{0,2})(?:_[A-Z0-9]+)?")


class HeaderError(RunsiftError):
    """A file is not valid safetensors."""


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int  # From the start of the file.
    size: int


def read_head(file: FileIO) -> bytes:
    """Read the bytes that `parse_header` needs, leaving the file at its first tensor."""
    prefix = file.read(8)
    length = int.from_bytes(prefix, "little")
    return prefix + file.read(length) if length <= HEADER_LIMIT else prefix


def parse_header(head: bytes, file_size: int) -> list[Tensor]:
    """The tensors, in file order, of a file that begins with `head`. They must tile its data exactly."""
    length = int.from_bytes(head[:8], "little")
    if head.startswith(b"version "):
        raise HeaderError("it is a Git LFS pointer, not the weights; run `git lfs pull`")
    if length > HEADER_LIMIT:
        raise HeaderError(f"its header claims {length} bytes, over the limit of {HEADER_LIMIT}")
    start = 8 + length
    if len(head) < start:
        raise HeaderError("it ends within its header")
    try:
        header = parse(head[8:start].decode())
    except ValueError as error:
        raise HeaderError(f"its header is not valid JSON: {error}") from None
    if not isinstance(header, dict):
        raise HeaderError("its header is not a JSON object")
    header.pop("__metadata__", None)
    tensors = sorted((_tensor(name, entry, start) for name, entry in header.items()), key=lambda t: (t.offset, t.size))
    end = start
    for tensor in tensors:
        if tensor.offset != end:
            raise HeaderError(f"tensor {tensor.name[:80]!r} overlaps another or follows a gap")
        end += tensor.size
    if end != file_size:
        raise HeaderError(f"its header describes {end} bytes but the file has {file_size}")
    return tensors


def _tensor(name: str, entry: Any, start: int) -> Tensor:
    match entry:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [begin, end]} if (
            len(shape) <= MAX_DIMENSIONS
            and all(type(number) is int and 0 <= number < 2**64 for number in (*shape, begin, end))
            and (width := _DTYPE.fullmatch(dtype))
        ):
            if math.prod(shape) * int(width[1] or 8) != (end - begin) * 8:
                raise HeaderError(f"tensor {name[:80]!r} has {end - begin} bytes, which do not fit its shape and type")
            return Tensor(name, dtype, tuple(shape), start + begin, end - begin)
    raise HeaderError(f"tensor {name[:80]!r} lacks a valid dtype, shape or data_offsets")
