"""SHA256SUMS files, as GNU `sha256sum` and BSD `sha256` write them."""

import re

_HASH = r"(?P<hash>[0-9a-fA-F]{64})"
_FORMS = [
    re.compile(rf"(?P<escaped>\\?){_HASH}[ \t][ *]?(?P<name>.+)"),
    re.compile(rf"(?P<escaped>\\?)SHA2?-?256 ?\((?P<name>.+)\) ?= {_HASH} *"),
]
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "\r"}


def parse_sums(text: str) -> list[tuple[str, str]]:
    """Each line's name and hash. A line that is not understood is a ValueError: its file would go unchecked."""
    entries = []
    # Not `splitlines`, which also breaks at characters that a file name may hold.
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = line.lstrip()
        if not line or line.startswith("#"):
            continue
        found = next(filter(None, (form.fullmatch(line) for form in _FORMS)), None)
        if not found:
            raise ValueError(f"line {number} is not a SHA-256 and a file name")
        name = found["name"]
        if found["escaped"]:
            name = re.sub(r"\\[\\nr]", lambda escape: _ESCAPES[escape[0]], name)
        entries.append((name, found["hash"].lower()))
    return entries
