import hashlib
import json
import re
import shutil

import numpy as np
import pytest
from runsift.errors import RunsiftError
from runsift.provenance.canonical import digest
from runsift.provenance.manifest import check_manifest
from runsift.provenance.verify import verify
from safetensors.numpy import save

PROFILE = {"torch": "2.4.0", "threads": 2, "nccl_version": [2, 20, 5], "deterministic_algorithms": True}
# In module order: layer 10 follows layer 2, and neither list is alphabetical.
MODULES = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.o_proj", "mlp.up_proj", "input_layernorm"]
LLAMA = [
    "model.embed_tokens.weight",
    *(f"model.layers.{layer}.{module}.weight" for layer in (2, 10) for module in MODULES),
    "model.norm.weight",
]
HOME = "pair/rank-0/checkpoint-000002"
OTHER_RANK = "pair/rank-1/checkpoint-000002"
INDEX = "model.safetensors.index.json"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return hashlib.sha256(path.read_bytes()).hexdigest()


def build(root, names=LLAMA, receipt_edit=None):
    """Write an experiment with a one-rank and a two-rank arm, and return the path of its manifest."""
    tensors = {name: np.full((2, 3) if i % 2 else (4,), i, dtype="f4") for i, name in enumerate(names)}
    stream = b"".join(f"{name}\0{array.shape}\0".encode() + array.tobytes() for name, array in tensors.items())
    parameters = hashlib.sha256(stream).hexdigest()
    shards = {"a.safetensors": names[::2], "b.safetensors": names[1::2]}
    contents = {shard: save({name: tensors[name] for name in held}) for shard, held in shards.items()}
    contents[INDEX] = {"weight_map": {name: shard for shard, held in shards.items() for name in held}}
    contents["optimizer.pt"] = b"moments"

    prepared = {"plan": {"lr": 3e-05}, "roles": {"train": {"sha256": write(root / "inputs/train.jsonl", b"{}\n")}}}
    write(root / "prepared.json", prepared)
    manifest = {"prepared": digest(prepared), "candidates": {}}
    for arm, world in (("solo", 1), ("pair", 2)):
        common = {"prepared": manifest["prepared"], "arm": arm, "world": world}
        bindings = [digest({**common, "profile": PROFILE, "rank": rank}) for rank in range(world)]
        pointers = []
        for rank, binding in enumerate(bindings):
            home = root / arm / f"rank-{rank}/checkpoint-000002"
            files = {name: write(home / name, content) for name, content in contents.items()}
            receipt = {"step": 2, "binding": binding, "files": files, "records": [{}, {}], **(receipt_edit or {})}
            write(home / "checkpoint.json", receipt)
            pointers.append({"directory": home.name, "receipt": digest(receipt)})
        group = {**common, "step": 2, "parameter_digest": parameters, "outer_digest": None}
        group["rank_checkpoints"] = pointers
        write(root / arm / "group-000002.json", group)
        manifest["candidates"][arm] = {
            "binding": bindings[0],
            "candidate": pointers[0],
            "group_manifest": digest(group),
            "parameter_digest": parameters,
            "profile": PROFILE,
        }
    write(root / "selection.json", manifest)
    return root / "selection.json"


@pytest.fixture
def manifest(tmp_path):
    return build(tmp_path)


def edit(path, keys, value):
    document = place = json.loads(path.read_bytes())
    *parents, last = keys.split("/")
    for key in parents:
        place = place[key]
    place[last] = value
    write(path, document)


def having(status, checks):
    return {check.subject for check in checks if check.status == status}


def test_the_canonical_form_is_pythons():
    text = rb'{"a":1.0,"b":2e-05,"c":"\u00fc","d":[null,true]}'
    assert digest({"d": [None, True], "c": "ü", "b": 0.00002, "a": 1.0}) == hashlib.sha256(text).hexdigest()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_alone_gives_bindings_and_world_sizes(manifest, encoding):
    pretty = json.dumps(json.loads(manifest.read_bytes()), indent=2).replace("\n", "\r\n")
    manifest.write_bytes(pretty.encode(encoding))
    verification = verify(manifest)
    assert {check.subject: check.detail for check in verification.checks if check.status == "verified"} == {
        "solo: binding": "world size 1",
        "solo: group_manifest": "",
        "pair: binding": "world size 2",
    }
    assert verification.lines()[0] == "Partly verified: 3 verified, 6 not checkable"
    assert verification.exit_status == 0
    assert list(verification.checks) == check_manifest(manifest)


@pytest.mark.parametrize("value", ["other", 2.0, float("nan")])
@pytest.mark.parametrize("field", [*PROFILE, "added"])
def test_any_edited_profile_field_is_a_mismatch(manifest, field, value):
    edit(manifest, f"candidates/pair/profile/{field}", value)
    assert having("mismatched", check_manifest(manifest)) == {"pair: binding"}
    assert verify(manifest).exit_status == 1


@pytest.mark.parametrize("field", ["candidate/receipt", "parameter_digest", "group_manifest"])
def test_other_edits_show_alone_for_one_rank_and_with_the_root_for_more(manifest, field):
    for arm in ("solo", "pair"):
        edit(manifest, f"candidates/{arm}/{field}", "0" * 64)
    assert having("mismatched", check_manifest(manifest)) == {"solo: group_manifest"}
    found = having("mismatched", verify(manifest, manifest.parent).checks)
    assert found >= {"solo: group_manifest", "pair: group_manifest"}


@pytest.mark.parametrize("arms", [{}, [], {"a": None}, {"a": {"binding": "0" * 64, "candidate": {}}}])
def test_an_unknown_shape_is_not_checkable(manifest, arms):
    edit(manifest, "candidates", arms)
    assert {check.status for check in check_manifest(manifest)} == {"not-checkable"}
    assert verify(manifest, manifest.parent).exit_status == 2


def test_a_later_format_is_judged_only_where_the_formulas_hold(manifest):
    edit(manifest, "version", 2)
    edit(manifest, "candidates/pair/binding", "0" * 64)
    checks = check_manifest(manifest)
    assert not having("mismatched", checks)
    assert "pair" in having("not-checkable", checks)
    assert "solo: binding" in having("verified", checks)


def test_a_whole_tree_verifies(manifest):
    verification = verify(manifest, manifest.parent)
    assert verification.lines()[0] == "Verified: 23 verified"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("prepared.json", {"prepared"}),
        ("inputs/train.jsonl", {"inputs/train.jsonl"}),
        ("pair/group-000002.json", {"pair: group_manifest"}),
        (f"{HOME}/checkpoint.json", {"pair: receipt"}),
        (f"{OTHER_RANK}/checkpoint.json", {"pair: receipt of rank 1"}),
        (f"{OTHER_RANK}/optimizer.pt", {f"{OTHER_RANK}/optimizer.pt"}),
        (f"{HOME}/a.safetensors", {f"{HOME}/a.safetensors", "pair: parameter_digest"}),
    ],
)
def test_a_flipped_bit_is_caught_at_each_level(manifest, name, expected):
    path = manifest.parent / name
    data = bytearray(path.read_bytes())
    # A JSON document stays valid, with another number in it.
    data[re.search(rb": ([23])", data).start(1) if path.suffix == ".json" else -1] ^= 1
    path.write_bytes(data)
    assert having("mismatched", verify(manifest, manifest.parent).checks) == expected


def test_a_checkpoint_must_hold_just_what_its_receipt_lists(manifest):
    (manifest.parent / HOME / "b.safetensors").rename(manifest.parent / HOME / "c.safetensors")
    checks = verify(manifest, manifest.parent).checks
    assert having("missing", checks) == {f"{HOME}/b.safetensors"}
    assert having("extra", checks) == {f"{HOME}/c.safetensors"}
    assert having("not-checkable", checks) == {"pair: parameter_digest"}


def test_a_partial_copy_says_what_it_lacks(manifest):
    shutil.rmtree(manifest.parent / "pair/rank-1")
    (manifest.parent / HOME / "optimizer.pt").unlink()
    verification = verify(manifest, manifest.parent)
    assert having("not-checkable", verification.checks) == {"pair: receipt of rank 1", f"{HOME}/optimizer.pt"}
    assert verification.verdict == "partly-verified"


@pytest.mark.parametrize("change", [{"binding": "0" * 64}, {"records": []}, {"step": 3}])
def test_a_receipt_must_belong_to_its_candidate(tmp_path, change):
    checks = verify(build(tmp_path, receipt_edit=change), tmp_path).checks
    assert having("mismatched", checks) == {"solo: receipt", "pair: receipt", "pair: receipt of rank 1"}


def test_the_parameters_of_another_architecture_are_not_checkable(tmp_path):
    checks = verify(build(tmp_path, names=["wte.weight", "h.0.weight"]), tmp_path).checks
    assert having("not-checkable", checks) == {"solo: parameter_digest", "pair: parameter_digest"}


def test_a_path_in_a_receipt_is_refused(tmp_path):
    with pytest.raises(RunsiftError, match="bare file names"):
        verify(build(tmp_path, receipt_edit={"files": {"../x": "0" * 64}}), tmp_path)


def test_a_path_in_an_index_is_refused(manifest):
    edit(manifest.parent / HOME / INDEX, "weight_map/model.norm.weight", "../../../../x")
    with pytest.raises(RunsiftError, match="bare file names"):
        verify(manifest, manifest.parent)


def test_a_link_out_of_the_root_is_refused(tmp_path):
    manifest = build(tmp_path / "root")
    (manifest.parent / "pair").rename(tmp_path / "pair")
    (manifest.parent / "pair").symlink_to(tmp_path / "pair")
    with pytest.raises(RunsiftError, match="leads outside"):
        verify(manifest, manifest.parent)


def test_the_wrong_root_is_an_error(manifest):
    with pytest.raises(RunsiftError, match="holds neither"):
        verify(manifest, manifest.parent / "inputs")
