"""Hash files in parallel, each in one pass through a small buffer."""

import hashlib
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path

from runsift.errors import RunsiftError
from runsift.progress import progress_bar
from runsift.provenance.safetensors import HeaderError, Tensor, parse_header, read_head
from runsift.provenance.tree import open_regular

CHUNK = 2**20


@dataclass(frozen=True)
class Hashed:
    sha256: str
    tensors: dict[Tensor, str] = field(default_factory=dict)  # The SHA-256 of each tensor's bytes.
    problem: str | None = None  # Why the tensors could not be read.


def hash_files(
    paths: Iterable[Path], *, with_tensors: Collection[Path] = (), threads: int | None = None
) -> dict[Path, Hashed]:
    """Hash each distinct path, and in the same pass each tensor of those in `with_tensors`."""
    if threads is not None and threads < 1:
        raise RunsiftError(f"threads must be at least 1, not {threads}")
    sizes = {path: path.stat().st_size for path in paths}
    stopped = threading.Event()
    with progress_bar("Hashing", sum(sizes.values())) as advance:

        def on_read(count: int) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(count)

        pool = ThreadPoolExecutor(threads or os.cpu_count())
        try:
            # Largest first, so that no core is left alone with a large file at the end.
            ordered = sorted(sizes, key=sizes.__getitem__, reverse=True)
            jobs = {pool.submit(_hash_file, path, path in with_tensors, on_read): path for path in ordered}
            return {jobs[job]: job.result() for job in as_completed(jobs)}
        finally:
            # After Ctrl-C or an error, each worker gives up at its next chunk.
            stopped.set()
            pool.shutdown(cancel_futures=True)


@contextmanager
def unchanging(path: Path) -> Iterator[tuple[FileIO, int]]:
    """Yield an open file and its size, and fail afterwards if it was written to or replaced meanwhile."""
    with open_regular(path) as file:
        before = os.fstat(file.fileno())
        yield file, before.st_size
        if _version(path.stat()) != _version(before):
            raise _changed(file)


def chunks(file: FileIO, size: int) -> Iterator[memoryview]:
    """The next `size` bytes of a file. Each chunk overwrites the one before."""
    buffer = memoryview(bytearray(min(size, CHUNK)))
    while size:
        count = file.readinto(buffer[:size])
        if not count:
            raise _changed(file)
        size -= count
        yield buffer[:count]


def _hash_file(path: Path, with_tensors: bool, on_read: Callable[[int], None]) -> Hashed:
    whole = hashlib.sha256()
    tensors, problem = {}, None

    def consume(size: int) -> Iterator[memoryview]:
        for chunk in chunks(file, size):
            whole.update(chunk)
            on_read(len(chunk))
            yield chunk

    with unchanging(path) as (file, size):
        if with_tensors:
            head = read_head(file)
            whole.update(head)
            try:
                for tensor in parse_header(head, size):
                    part = hashlib.sha256()
                    for chunk in consume(tensor.size):
                        part.update(chunk)
                    tensors[tensor] = part.hexdigest()
            except HeaderError as error:
                problem = f"not valid safetensors: {error}"
        for _ in consume(max(size - file.tell(), 0)):
            pass
    return Hashed(whole.hexdigest(), tensors, problem)


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _changed(file: FileIO) -> RunsiftError:
    return RunsiftError(f"{file.name} changed while it was being hashed")
