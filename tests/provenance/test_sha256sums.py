import hashlib
import json
import os

import pytest
from runsift.errors import RunsiftError
from runsift.provenance.verify import verify

HASH = hashlib.sha256(b"data").hexdigest()


@pytest.fixture
def sums(tmp_path):
    (tmp_path / "root/sub").mkdir(parents=True)
    (tmp_path / "root/sub/é b").write_bytes(b"data")
    path = tmp_path / "root/SHA256SUMS"
    path.write_bytes(f"{HASH}  sub/é b\n".encode())
    return path


def statuses(verification):
    return {check.subject: check.status for check in verification.checks}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        f"{HASH}  sub/é b",
        f"{HASH}  sub/é b  \n",
        f"{HASH} *./sub/é b\r\n",
        f"# comment\n\n{HASH.upper()}  sub/é b\n",
        f"SHA256 (sub/é b) = {HASH}\n",
        f"SHA2-256(sub/é b)= {HASH}\n",
        f"{HASH}  sub/é b\n{HASH}  ./SHA256SUMS\n",
    ],
)
def test_every_form_reads_alike(sums, text, encoding):
    sums.write_bytes(text.encode(encoding))
    verification = verify(sums)
    assert statuses(verification) == {"sub/é b": "verified"}
    assert verification.exit_status == 0


@pytest.mark.parametrize("line", [rf"\{HASH}  a\\n\nb", rf"\SHA256 (a\\n\nb) = {HASH}"])
def test_escaped_names(tmp_path, line):
    (tmp_path / "a\\n\nb").write_bytes(b"data")
    (tmp_path / "sums").write_text(line)
    assert statuses(verify(tmp_path / "sums")) == {"a\\n\nb": "verified"}


def test_a_name_may_end_in_a_space(sums):
    (sums.parent / "sub/é b ").write_bytes(b"data")
    sums.write_bytes(f"{HASH}  sub/é b \n".encode())
    assert statuses(verify(sums)) == {"sub/é b ": "verified", "sub/é b": "extra"}


def test_names_each_changed_missing_and_extra_file(sums):
    sums.write_bytes(f"{HASH}  changed\n{HASH}  gone\n{HASH}  pipe\n{HASH}  loop\n".encode())
    (sums.parent / "changed").write_bytes(b"")
    (sums.parent / "loop").symlink_to("loop")
    os.mkfifo(sums.parent / "pipe")
    verification = verify(sums)
    assert verification.exit_status == 1
    assert verification.lines() == [
        "Mismatch: 1 mismatched, 3 missing, 1 extra",
        f"  mismatched     changed (expected {HASH}, found {hashlib.sha256().hexdigest()})",
        "  missing        gone",
        "  missing        pipe",
        "  missing        loop",
        "  extra          sub/é b",
    ]
    document = json.loads(json.dumps(verification.to_dict()))
    assert (document["schema"], document["verdict"], len(document["checks"])) == (1, "mismatch", 5)


def test_a_good_result_fits_one_screen(tmp_path):
    for number in range(100):
        (tmp_path / str(number)).write_bytes(b"data")
    (tmp_path / "sums").write_text("".join(f"{HASH}  {number}\n" for number in range(100)))
    lines = verify(tmp_path / "sums").lines()
    assert (lines[0], len(lines)) == ("Verified: 100 verified", 11)
    assert "and 91 more" in lines[-1]


@pytest.mark.parametrize("name", ["../outside", "sub/../../outside", "{tmp}/outside", "link", "up/outside", "a\0b"])
def test_a_name_that_leads_outside_is_refused(sums, tmp_path, name):
    (tmp_path / "outside").write_bytes(b"data")
    (sums.parent / "link").symlink_to("../outside")
    (sums.parent / "up").symlink_to("..")
    sums.write_text(f"{HASH}  {name.format(tmp=tmp_path)}\n")
    with pytest.raises(RunsiftError, match="refused"):
        verify(sums, sums.parent)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no file"),
        (f"{HASH}  a\n{HASH[:32]}  b\n", "line 2"),
        (f"{HASH}  sub\n{HASH[::-1]}  ./sub\n", "two different hashes"),
        (f"{HASH}  elsewhere\n", "--root"),
        ('{"loss": 1}', "JSON of another kind"),
        ('{"candidates": ', "line 1 column 16"),
    ],
)
def test_a_file_that_cannot_be_used_is_explained(sums, text, message):
    sums.write_text(text)
    with pytest.raises(RunsiftError, match=message):
        verify(sums)


def test_a_pipe_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(RunsiftError, match="not a regular file"):
        verify(tmp_path / "pipe")
