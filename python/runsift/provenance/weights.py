"""Digests of a model's tensors, whatever files they lie in."""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from runsift.errors import RunsiftError
from runsift.progress import progress_bar
from runsift.provenance.canonical import digest
from runsift.provenance.hashing import Hashed, chunks, unchanging
from runsift.provenance.safetensors import SUFFIX, HeaderError, Tensor, parse_header, read_head

# A Llama's modules in the order that torch lists them, which safetensors does not keep.
_STAGES = ["model.embed_tokens", "model.layers", "model.norm", "lm_head"]
_LAYER = [
    *(f"self_attn.{part}_proj" for part in "qkvo"),
    *(f"mlp.{part}_proj" for part in ("gate", "up", "down")),
    "input_layernorm",
    "post_attention_layernorm",
]
_PARAMETER = re.compile(
    rf"(model\.embed_tokens|model\.norm|lm_head|model\.layers(?=\.[0-9]))"
    rf"(?:\.([0-9]{{1,6}})\.({'|'.join(map(re.escape, _LAYER))}))?\.(weight|bias)"
)


class UnknownOrderError(RunsiftError):
    """The order in which torch would list a model's parameters cannot be told."""


def folder_of(name: str) -> str:
    """The key of the weights digest that a file counts towards."""
    return posixpath.dirname(name) or "."


def weights_digests(files: Mapping[str, Hashed]) -> dict[str, str]:
    """One digest for each folder with safetensors files. Sorting the tensors makes it blind to sharding."""
    folders: dict[str, list[tuple[str, str, tuple[int, ...], str]]] = {}
    for name, hashed in files.items():
        if name.endswith(SUFFIX):
            rows = folders.setdefault(folder_of(name), [])
            rows += [(tensor.name, tensor.dtype, tensor.shape, sha256) for tensor, sha256 in hashed.tensors.items()]
    return {name: digest(sorted(rows)) for name, rows in sorted(folders.items())}


def parameter_digest(shards: Iterable[Path]) -> str:
    """A selection manifest's digest of a model: one stream of every name, shape and value, in module order."""
    located = [(tensor, path) for path in shards for tensor in _tensors(path)]
    located.sort(key=lambda pair: _module_order(pair[0].name))
    stream = hashlib.sha256()
    with progress_bar("Hashing parameters", sum(tensor.size for tensor, _ in located)) as advance:
        for tensor, path in located:
            stream.update(f"{tensor.name}\0{tensor.shape}\0".encode())
            with unchanging(path) as (file, _):
                file.seek(tensor.offset)
                for chunk in chunks(file, tensor.size):
                    stream.update(chunk)
                    advance(len(chunk))
    return stream.hexdigest()


def _tensors(path: Path) -> list[Tensor]:
    with unchanging(path) as (file, size):
        try:
            return parse_header(read_head(file), size)
        except HeaderError as error:
            raise HeaderError(f"{path.name} is not valid safetensors: {error}") from None


def _module_order(name: str) -> tuple[int, int, int, bool]:
    if not (found := _PARAMETER.fullmatch(name)):
        raise UnknownOrderError(f"needs the model's parameter order, and {name[:80]!r} is not a Llama parameter")
    stage, layer, module, kind = found.groups()
    return _STAGES.index(stage), int(layer or 0), _LAYER.index(module) if module else 0, kind == "bias"
