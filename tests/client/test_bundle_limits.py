"""A small file that unpacks to a great deal is refused before it is unpacked."""

import io
import struct
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from casebook import CasebookError
from casebook.bundle import Bundle
from casebook.schemas.limits import MB

BUNDLE = Path(__file__).with_name("bundles") / "1-learned-pool-5.casebook"
PADDING_MB = 96


def padded(target, padded_name, method=zipfile.ZIP_DEFLATED, megabytes=PADDING_MB, source=BUNDLE):
    with (
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(target, "w", method, compresslevel=1) as new,
    ):
        for name in sorted(old.namelist(), key=lambda name: name == padded_name):
            with new.open(name, "w") as member:
                member.write(old.read(name))
                for _ in range(megabytes if name == padded_name else 0):
                    member.write(b" " * MB)
    return target


def refusal(path):
    tracemalloc.start()
    try:
        with pytest.raises(CasebookError) as raised:
            Bundle.read(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert raised.value.code == "damaged_bundle"
    assert peak < PADDING_MB * MB / 2
    return raised.value.message


@pytest.mark.parametrize("name", ["bundle.json", "rows.jsonl", "vectors.f32", "ranker.npz"])
def test_a_padded_member_is_refused_by_name(tmp_path, name):
    assert name in refusal(padded(tmp_path / "b", name))


def test_a_member_that_understates_its_size_is_not_unpacked(tmp_path):
    content = bytearray(padded(tmp_path / "b", "bundle.json").read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 1000)
    (tmp_path / "b").write_bytes(content)

    assert "bundle.json" in refusal(tmp_path / "b")


def test_a_method_that_has_no_bound_is_refused(tmp_path):
    assert "method" in refusal(padded(tmp_path / "b", "", zipfile.ZIP_BZIP2))


def test_a_padded_array_inside_the_ranker_is_refused(tmp_path):
    with zipfile.ZipFile(BUNDLE) as old, zipfile.ZipFile(tmp_path / "b", "w") as new:
        ranker = padded(io.BytesIO(), "bias.npy", source=io.BytesIO(old.read("ranker.npz")))
        for name in old.namelist():
            new.writestr(name, ranker.getvalue() if name == "ranker.npz" else old.read(name))

    assert "ranker.npz" in refusal(tmp_path / "b")


def test_a_bundle_that_was_unpacked_and_zipped_again_opens(tmp_path):
    assert dict(Bundle.read(padded(tmp_path / "b", "")).pool.rows) == Bundle.read(BUNDLE).pool.rows
