"""Fuzz the safetensors header reader. Needs `pip install atheris`.

python tests/provenance/fuzz_safetensors.py -max_total_time=600
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["runsift.provenance"]):
    from runsift.provenance.safetensors import HeaderError, parse_header

SEED = {
    "__metadata__": {"format": "pt"},
    "a": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]},
    "b": {"dtype": "BOOL", "shape": [], "data_offsets": [12, 13]},
    "c": {"dtype": "F8_E4M3", "shape": [0], "data_offsets": [13, 13]},
}
SEED_DATA_SIZE = 13


def check(data):
    # Once as it is, and once behind a correct length, without which few mutations would reach the JSON.
    for head in (data, len(data).to_bytes(8, "little") + data):
        size = len(head) + SEED_DATA_SIZE
        try:
            tensors = parse_header(head, size)
        except HeaderError:
            continue
        assert all(tensor.size >= 0 and 8 <= tensor.offset <= size - tensor.size for tensor in tensors)
        assert 8 + int.from_bytes(head[:8], "little") + sum(tensor.size for tensor in tensors) == size


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        Path(corpus, "seed").write_text(json.dumps(SEED))
        atheris.Setup([*sys.argv, corpus], check)
        atheris.Fuzz()
