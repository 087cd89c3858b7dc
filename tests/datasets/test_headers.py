import gzip
import struct

import nibabel as nib
import pytest

from adpipe.datasets.headers import header_problem


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("offset", "patch", "cause"),
    [
        (148, b"another description", ""),
        (252, bytes(4), "no orientation"),
        (252, struct.pack("<2h10f", 1, 1, *[0] * 6, -1, 0, 0, 0), "mirror each other"),
        (280, bytes(16), "not three directions"),
        (280, struct.pack("<8f", 1, 1, 0, 0, 1, 1, 0, 0), "not three directions"),
        (292, struct.pack("<f", float("nan")), "not three directions"),
        (42, struct.pack("<3h", 999, 999, 999), "past the limit"),
        (46, struct.pack("<h", 20), "damaged"),
    ],
)
def test_a_fault_is_found_after_a_sound_file_of_the_same_layout(folder, offset, patch, cause, packed):
    content = bytearray(folder.image("a.nii").read_bytes())
    content[252:256] = struct.pack("<2h", 1, 1)
    (folder.root / "a.nii").write_bytes(content)
    content[offset : offset + len(patch)] = patch
    name = "b.nii" + ".gz" * packed
    (folder.root / name).write_bytes(gzip.compress(content) if packed else content)
    sound, patched = map(header_problem, folder.manifest(f"subject,t1w\na,a.nii\nb,{name}\n").values())
    assert not sound and cause in patched and bool(cause) == bool(patched)


def test_a_cut_off_mgz_is_found_after_a_whole_one(folder):
    whole = folder.image("a.mgz", kind=nib.MGHImage).read_bytes()
    (folder.root / "b.mgz").write_bytes(whole[:-500])
    sound, cut = map(header_problem, folder.manifest("subject,labels\na,a.mgz\nb,b.mgz\n").values())
    assert not sound and "damaged" in cut
