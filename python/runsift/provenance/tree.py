"""Safe access to a folder whose names and entries are untrusted."""

import os
import stat
from io import FileIO
from pathlib import Path
from typing import Any

from runsift.errors import RunsiftError
from runsift.provenance.canonical import parse

# Far above any list of hashes, and below a weights file that was named by mistake.
DOCUMENT_LIMIT = 256 * 2**20


def real(path: Path) -> Path:
    """`path` with its links resolved. Unlike `Path.resolve`, a loop is left for `open` to report."""
    return Path(os.path.realpath(path))


def folder(path: Path) -> Path:
    """The real path of a folder that must exist."""
    if not stat.S_ISDIR(path.stat().st_mode):
        raise RunsiftError(f"{path} is not a folder")
    return real(path)


def inside(root: Path, name: str) -> Path:
    """The real path of `name`, which must stay under the real path `root`."""
    try:
        path = real(root / name)
    except ValueError:
        raise RunsiftError(f"refused {name!r}: not a possible file name") from None
    if path.is_relative_to(root):
        return path
    by_link = Path(os.path.normpath(root / name)).is_relative_to(root)
    advice = " by a link, as in a Hugging Face cache; work on a copy made with `cp -rL`" if by_link else ""
    raise RunsiftError(f"refused {name!r}: it leads outside {root}{advice}")


def walk(root: Path) -> list[str]:
    """The sorted relative names of everything under `root` but folders. Links are listed and never entered."""
    names, pending = [], [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                else:
                    names.append(prefix + entry.name)
    return sorted(names)


def open_regular(path: Path) -> FileIO:
    """Open a file unbuffered, refusing pipes and devices, which can block or never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise RunsiftError(f"{path} is not a regular file")
    return FileIO(path)


def read_document(path: Path) -> bytes:
    """The whole of a file that is meant to be small."""
    with open_regular(path) as file:
        if path.stat().st_size > DOCUMENT_LIMIT:
            raise RunsiftError(f"{path} is too large to be a seal, a manifest or a list of hashes")
        return file.readall()


def read_object(path: Path) -> dict[str, Any]:
    """The JSON object in a file, or an empty one if the file holds anything else."""
    try:
        document = parse(read_document(path))
    except (ValueError, RunsiftError):
        return {}
    return document if isinstance(document, dict) else {}
