"""JSON as something to hash."""

import hashlib
import json
from typing import Any


def digest(value: object) -> str:
    """SHA-256 of Python's compact, sorted, ASCII form of `value`, which is not RFC 8785. NaN is a ValueError."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def hashes_to(value: object, expected: object) -> bool:
    """Whether `expected` is the digest of `value`. A value with no canonical form has none."""
    try:
        return digest(value) == expected
    except (ValueError, RecursionError):
        return False


def parse(data: bytes | str) -> Any:
    """Parse JSON or raise ValueError. A repeated key is refused, since readers disagree on which one counts."""
    try:
        return json.loads(data, object_pairs_hook=_unique)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key[:80]!r} appears twice")
        members[key] = value
    return members
