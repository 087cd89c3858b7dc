"""CPU seconds of preprocess, a rerun with nothing to do, and status, on a large cohort of finished maps.

python benchmarks/study_scale.py [SUBJECTS]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from adpipe.atlases.template import MAP_GRID


def write_cohort(folder: Path, subjects: int) -> Path:
    """Maps that are all different and nearly empty, so that thousands fit on any disk."""
    image = bytearray(nib.Nifti1Image(np.zeros(MAP_GRID.shape, "u1"), MAP_GRID.affine).to_bytes())
    rows = ["subject,diagnosis,gm"]
    for index in range(subjects):
        image[300_000:300_016] = np.random.default_rng(index).bytes(16)
        (folder / f"{index}.nii.gz").write_bytes(igzip.compress(image, 1))
        rows.append(f"S{index},{['CN', 'AD'][index % 2]},{index}.nii.gz")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


def cpu_seconds(*words: str | Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "adpipe", *words], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(subjects: int) -> None:
    print(f"--help: {cpu_seconds('--help'):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "study")
        preprocess = ("preprocess", write_cohort(Path(folder), subjects), study)
        for name, words in {"first run": preprocess, "rerun": preprocess, "status": ("status", study)}.items():
            seconds = cpu_seconds(*words)
            print(f"{name}: {seconds:.1f} s, {1000 * seconds / subjects:.1f} ms a subject")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
