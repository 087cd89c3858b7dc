"""What the shape analysis finds, and what its validation costs.

python benchmarks/shape_validation.py dent ../shared/data/hippocampi SCRATCH
python benchmarks/shape_validation.py shuffled STUDY old-vs-young
python benchmarks/shape_validation.py time 385 default feng
"""

import sys
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import adpipe
from adpipe.analyses import shape
from adpipe.analyses.shape_pairs import one_way_lengths
from adpipe.config import Config
from adpipe.config.loading import load_config
from adpipe.geometry.files import load_volume, save_volume
from adpipe.geometry.volume import Grid, Volume
from adpipe.learning.scores import summarise
from adpipe.learning.target import Target
from adpipe.shape.templates import Fit, fit_structures, template_source, template_surface
from adpipe.study.layout import StudyFolder
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import SHAPE

LEFT = "hippocampus_left"


def dented(mask, centre_mm, depth_mm):
    """Press in a Gaussian dent of 4 mm standard deviation, and keep the number of voxels."""
    depth = ndimage.distance_transform_edt(mask.data) - ndimage.distance_transform_edt(~mask.data)
    depth = ndimage.gaussian_filter(depth - np.sign(depth) / 2, 0.5)
    depth -= depth_mm * np.exp(-np.sum((mask.grid.points_mm() - centre_mm) ** 2, axis=-1) / (2 * 4.0**2))
    inside = np.zeros(depth.size, bool)
    inside[np.argsort(-depth.ravel())[: mask.data.sum()]] = True
    return mask.with_data(inside.reshape(depth.shape))


def dent(folder, scratch):
    """Half of 80 real hippocampi get a dent 2 mm deep on top of the body; the rest pass through the same steps."""
    Path(scratch).mkdir(exist_ok=True)
    template, rows = template_surface(LEFT), []
    vertex = np.argmin(np.linalg.norm(template.vertices - (template.centre_mm + np.array([-4, 0, 6])), axis=1))
    for index, path in enumerate(sorted(Path(folder).glob("*.nii.gz"))[:80]):
        data = np.pad(load_volume(path).data > 0, 4)
        mask = Volume(data, Grid(data.shape, np.eye(4)))
        fit = fit_structures(mask.with_data(17 * mask.data), [LEFT], Config().shape.matching)[0][LEFT]
        mask = dented(mask, apply_affine(fit.to_scan, fit.vertices[vertex]), 2.0 * (index % 2))
        labels = save_volume(mask.with_data(np.uint8(17) * mask.data), Path(scratch, f"{index}.nii.gz"))
        rows.append({"subject": f"s{index}", "diagnosis": ("CN", "dent")[index % 2], "labels": labels.name})
    pd.DataFrame(rows).to_csv(manifest := Path(scratch, "manifest.csv"), index=False)
    study = adpipe.run(manifest, Path(scratch, "study"), overrides={"shape.structures": LEFT}, jobs=1)
    metrics, found = (study.table(f"shape_{name}", "dent-vs-CN") for name in ("metrics", "map"))
    print(metrics.loc[metrics["structure"] == LEFT, ["features", "balanced_accuracy", "auc", "auc_low", "auc_high"]])
    found["from_dent_mm"] = np.linalg.norm(template.vertices - template.vertices[vertex], axis=1)
    print("peak:", found.loc[found["t"].abs().idxmax(), ["from_dent_mm", "difference_mm", "p_corrected"]].to_dict())
    significant = found[found["p_corrected"] < 0.05]
    print(f"{len(significant)} significant vertices, {np.sum(significant['from_dent_mm'] < 8)} within 8 mm of the dent")


def shuffled(root, task):
    """The AUC of all structures under 20 shuffles, in a study on which the pairwise method has run."""
    inventory = Inventory(StudyFolder(Path(root)))
    config = inventory.config(
        "shape.method=pairwise", "shape.paper_tables=true", "shape.repeats=1", "features.confounds.remove=false"
    )
    inventory.as_last_run(SHAPE)
    sample = shape.plan(inventory, shape.shape_tasks(inventory, config, [task])[0], config)
    fits, rng, aucs = sample.fits(), np.random.default_rng(0), {}
    lengths = one_way_lengths(inventory, config.shape.matching, fits, jobs=1)
    distances = dict(zip(sample.structures, (lengths + lengths.mT) / 2, strict=True))
    for _ in range(20):
        target = sample.target.shuffled(np.zeros(len(fits)), rng)
        for key, result in shape.validate(fits, distances, target, sample.covariates, config, 1)[0].results.items():
            if key[1] == "all" and key[2] != "volume":
                aucs.setdefault(key[2], []).append(summarise(result)["auc"])
    for features, found in aucs.items():
        print(f"{features}: AUC {np.mean(found):.3f}, standard deviation {np.std(found):.3f}")


def time(subjects, *presets):
    """Times one repeat of every experiment on simulated momenta, and projects that to all the repeats."""
    rng, truth, config = np.random.default_rng(0), np.arange(int(subjects)) % 11 < 5, Config().shape
    momenta = {}
    for name in config.structures:
        spread = 1 / np.sqrt(np.arange(1, 3 * len(template_source(name, config.matching).controls) + 1))
        momenta[name] = spread * (rng.normal(size=(len(truth), len(spread))) + 0.7 * truth[:, None] * (spread > 0.3))
    fits = {
        str(i): {name: Fit(None, None, rows[i], rng.normal(), 0) for name, rows in momenta.items()}
        for i in range(len(truth))
    }
    target, covariates = (
        Target(list(fits), truth, ("ill", "well")),
        pd.DataFrame({"age": rng.normal(75, 6, len(truth))}),
    )
    for preset in presets:
        config, start = load_config([preset], ["shape.repeats=1"]), process_time()
        distances = {name: cdist(rows, rows) for name, rows in momenta.items() if config.shape.method == "pairwise"}
        shape.validate(fits, distances, target, covariates, config, 1)
        seconds = process_time() - start
        print(f"{preset}: {seconds:.1f} s a repeat, so {seconds * Config().shape.repeats / 60:.1f} CPU minutes")


if __name__ == "__main__":
    with threadpool_limits(1):
        {"dent": dent, "shuffled": shuffled, "time": time}[sys.argv[1]](*sys.argv[2:])
