import stat
import tarfile
import zipfile
from pathlib import Path

import pytest

from reliability_suite.common.atomic import partial_path
from reliability_suite.downloads import archives
from reliability_suite.downloads.archives import unpack
from reliability_suite.downloads.client import DamagedError
from tests.fetching.conftest import visible
from tests.fetching.published import tarred, zipped

GOOD = {"Images/a/1.jpg": b"one", "Images/a/2.jpg": b"two" * 400, "Images/b/1.jpg": b"three"}
PACKERS = {"a.zip": zipped, "a.tar": tarred, "a.tgz": lambda files: tarred(files, "w:gz")}


def unpacked(name, content, wanted=("*",)):
    Path(name).write_bytes(content)
    unpack(Path(name), Path("data/dogs"), wanted)
    return visible("data/dogs")


def refused(name, content, reason):
    with pytest.raises(DamagedError, match=reason):
        unpacked(name, content)
    assert [path.name for path in Path().rglob("*") if not path.is_dir()] == [name]


@pytest.mark.parametrize("name", PACKERS)
def test_only_the_wanted_members_are_unpacked(name):
    content = PACKERS[name]({f"./{key}": value for key, value in GOOD.items()} | {"README": b"read"})
    assert unpacked(name, content, ["Images/*"]) == [*GOOD]
    assert {key: Path("data/dogs", key).read_bytes() for key in GOOD} == GOOD
    with pytest.raises(DamagedError, match="it holds no val/"):
        unpacked(name, content, ["val/*"])


@pytest.mark.parametrize("name", PACKERS)
@pytest.mark.parametrize("member", ["../out", "Images/../../../out", "{here}/out", "..\\out", "C:/out"])
def test_a_member_that_leaves_the_folder_refuses_the_whole(name, member, tmp_path):
    refused(name, PACKERS[name](GOOD | {member.format(here=tmp_path): b"x"}), "outside its folder")


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE])
def test_links_and_devices_in_a_tar_are_refused(kind, tmp_path):
    link = tarfile.TarInfo("Images/c")
    link.type, link.linkname = kind, str(tmp_path)
    refused("a.tar", tarred(GOOD | {link: b"", "Images/c/out": b"x"}), "a link or a device")


def test_a_link_in_a_zip_is_refused(tmp_path):
    link = zipfile.ZipInfo("Images/c")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    refused("a.zip", zipped(GOOD | {link: str(tmp_path), "Images/c/out": b"x"}), "a link or a device")


@pytest.mark.parametrize("name", PACKERS)
@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 1207), ("MOST_MEMBERS", 2)])
def test_an_archive_past_a_limit_is_refused(name, limit, value, monkeypatch):
    monkeypatch.setattr(archives, limit, value)
    refused(name, PACKERS[name](GOOD), "is refused: it holds over")
    monkeypatch.setattr(archives, limit, value + 1)
    assert unpacked(name, PACKERS[name](GOOD)) == [*GOOD]


def test_a_huge_member_is_refused_on_its_header_alone():
    member = tarfile.TarInfo("Images/huge")
    member.size = archives.MOST_BYTES + 1
    refused("a.tar", member.tobuf(), "it holds over 8 GB")


def test_a_huge_image_in_a_zip_is_refused(monkeypatch):
    monkeypatch.setattr(archives, "MOST_PER_READ", 1000)
    Path("a.zip").write_bytes(zipped(GOOD))
    with pytest.raises(DamagedError, match=r"its 2\.jpg is over 1 kB"):
        archives.ZippedImages(Path("a.zip")).read("2.jpg")


@pytest.mark.parametrize("length", range(0, 4608, 256))
def test_a_tar_cut_anywhere_is_refused(length):
    """Between two members too, where tarfile sees an ordinary end."""
    refused("a.tar", tarred(GOOD)[:length], "cut short")


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_a_compressed_archive_that_is_cut_or_changed_is_refused(name):
    content = PACKERS[name](GOOD)
    refused(name, content[:-9], "cut short, damaged")
    place = 45 if name == "a.zip" else len(content) - 6  # in the first member; in gzip's sum
    refused(name, content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :], "cut short, damaged")


def test_files_that_are_there_stay_as_they_are():
    Path("data/dogs/Images/a").mkdir(parents=True)
    Path("data/dogs/Images/a/1.jpg").write_bytes(b"mine")
    assert unpacked("a.tar", tarred(GOOD)) == [*GOOD]
    assert Path("data/dogs/Images/a/1.jpg").read_bytes() == b"mine"


def test_what_a_killed_unpacking_left_is_dropped():
    left = partial_path(Path("data/dogs/unpacking")) / "Images/a/3.jpg"
    left.parent.mkdir(parents=True)
    left.write_bytes(b"half")
    assert unpacked("a.tar", tarred(GOOD)) == [*GOOD]
