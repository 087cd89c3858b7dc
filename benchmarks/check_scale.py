"""CPU time of `adpipe check` on made-up inputs of two scans a subject: python benchmarks/check_scale.py [SUBJECTS]."""

import gzip
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np

SIDECAR = {"MagneticFieldStrength": 3, "Manufacturer": "Siemens", "ImageType": ["M", "ND"], "RepetitionTime": 2.3}
SIDECAR |= {f"OtherField{n}": n for n in range(50)}  # As many as dcm2niix writes.


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def build(root: Path, subjects: int) -> dict[str, Path]:
    """Small images, each with its own voxels and its own tilt, as real scans have."""
    rng = np.random.default_rng(0)
    header = nib.Nifti1Image(np.zeros((12, 12, 12), "i2"), np.eye(4)).header
    header["vox_offset"], header["scl_slope"], header["scl_inter"] = 352, 1, 0
    manifest, people = ["subject,t1w,date,diagnosis,age,sex,site"], ["participant_id\tdiagnosis\tage\tsex"]
    dxsum = ["PTID,VISCODE2,EXAMDATE,DIAGNOSIS"]
    for n in range(subjects):
        label, ptid = ("CN", "MCI", "AD")[n % 3], f"{n % 60:03}_S_{n + 1000}"
        people.append(f"sub-{n}\t{label}\t{60 + n % 29}\t{'MF'[n % 2]}")
        dxsum += [f"{ptid},m{12 * year},{2020 + year}-03-01,{n % 3 + 1}" for year in range(5)]
        for year in (0, 1):
            header["srow_x"] = [1, *rng.normal(0, 0.01, 3)]
            content = header.binaryblock + bytes(4) + rng.integers(1, 999, 12**3, "i2").tobytes()
            name, day = f"sub-{n}/ses-{year}/anat/sub-{n}_ses-{year}_T1w.nii.gz", f"{2020 + year}-02-20"
            write(root / "bids" / name, gzip.compress(content, 1))
            write(root / "bids" / name.replace(".nii.gz", ".json"), json.dumps(SIDECAR).encode())
            listing = f"filename\tacq_time\nanat/{Path(name).name}\t{day}T09:00:00\n"
            write(root / f"bids/sub-{n}/ses-{year}/sub-{n}_ses-{year}_scans.tsv", listing.encode())
            manifest.append(f"{n},bids/{name},{day},{label},{60 + n % 29},{'MF'[n % 2]},{n % 60}")
            number = 2 * n + year + 1
            name = f"{ptid}/MPRAGE/{day}_09_00_00.0/I{number}/ADNI_{ptid}_MR_MPRAGE_S{number}_I{number}.nii"
            write(root / "ADNI" / name, content)
        sessions = b"session_id\tacq_time\nses-0\t2020-02-20T09:00:00\nses-1\t2021-02-20T09:00:00\n"
        write(root / f"bids/sub-{n}/sub-{n}_sessions.tsv", sessions)
    for name, lines in ("manifest.csv", manifest), ("bids/participants.tsv", people), ("ADNI/DXSUM.csv", dxsum):
        write(root / name, "\n".join(lines).encode())
    return {"manifest": root / "manifest.csv", "BIDS": root / "bids", "ADNI": root / "ADNI"}


def main(subjects: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for kind, path in build(Path(folder), subjects).items():
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run([sys.executable, "-m", "adpipe", "check", path], check=True, capture_output=True)
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            print(f"{kind}: {sum(usage[:2]) - before:.1f} CPU s, peak so far {usage.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
