"""The Rust core. Calls release the GIL, and return within a tenth of a second so that Ctrl-C is seen."""

from collections.abc import Sequence

OPTIMISED: bool

class Stream:
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

class Reader:
    """Starts to parse at once, on threads of its own. If `bounded`, they wait for `advance` to collect their rows."""

    def __init__(
        self,
        paths: Sequence[str],
        threads: int | None,
        patterns: Sequence[str],
        bounded: bool,
        chunk_bytes: int | None = None,
    ) -> None: ...
    def advance(self, max_rows: int) -> bool:
        """Collect rows until `max_rows` are held. Return whether more are to come."""
    def progress(self) -> tuple[int, int, int]:
        """Bytes read, bytes in all, and rows held."""
    def flush(self) -> dict[str, Stream]:
        """Hand over the rows held, by table."""

class Follower:
    """Follows files that are still being written."""

    def __init__(self, paths: Sequence[str], threads: int | None, patterns: Sequence[str]) -> None: ...
    def poll(self, finished: bool) -> bool:
        """Start to read what is new, and say whether anything is. An unfinished last line waits until `finished`."""
    def advance(self) -> bool:
        """Collect what `poll` started. Return whether more is to come."""
    def snapshot(self) -> dict[str, Stream]:
        """Every row so far, by table."""
