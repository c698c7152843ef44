import json

import numpy as np
import pytest
from runsift.provenance.safetensors import HeaderError, parse_header
from safetensors.numpy import save


def framed(header):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text


def entry(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_finds_each_tensor_that_the_library_wrote():
    arrays = {
        "matrix": np.arange(6, dtype="f4").reshape(2, 3),
        "scalar": np.array(7, dtype="i8"),
        "empty": np.zeros((0, 4), dtype="f2"),
        "flags": np.array([True, False]),
    }
    data = save(arrays, metadata={"format": "pt"})
    found = {t.name: (t.shape, data[t.offset : t.offset + t.size]) for t in parse_header(data, len(data))}
    assert found == {name: (array.shape, array.tobytes()) for name, array in arrays.items()}


@pytest.mark.parametrize(("dtype", "count"), [("BF16", 2), ("F8_E4M3", 4), ("F4", 8)])
def test_types_that_numpy_lacks(dtype, count):
    head = framed({"a": entry(dtype, [count])})
    assert [tensor.size for tensor in parse_header(head, len(head) + 4)] == [4]


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (b"", "ends within"),
        (framed({})[:-1], "ends within"),
        (b"\xff" * 8, "over the limit"),
        (b"version https://git-lfs", "LFS pointer"),
        (framed(b"{"), "not valid JSON"),
        (framed(b'{"\xff": 1}'), "not valid JSON"),
        (framed(b'{"a": 1, "a": 2}'), "appears twice"),
        pytest.param(framed(b"[" * 200_000), "nested too deeply", id="deep"),
        (framed([]), "not a JSON object"),
        (framed({"a": 1}), "lacks a valid"),
        (framed({"a": entry(dtype="text")}), "lacks a valid"),
        (framed({"a": entry(shape=[-1, -1])}), "lacks a valid"),
        (framed({"a": entry(shape=[True])}), "lacks a valid"),
        (framed({"a": entry(shape=[1] * 65)}), "lacks a valid"),
        (framed({"a": entry(shape=[2])}), "do not fit"),
        (framed({"a": entry(offsets=[4, 0])}), "do not fit"),
        (framed({"a": entry(), "b": entry()}), "overlaps"),
        (framed({"a": entry(offsets=[4, 8])}), "gap"),
        (framed({"a": entry(shape=[2], offsets=[0, 8])}), "but the file has"),
        (framed({}), "but the file has"),
    ],
)
def test_a_bad_header_is_explained(head, message):
    with pytest.raises(HeaderError, match=message):
        parse_header(head, len(head) + 4)
