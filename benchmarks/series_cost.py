"""The CPU time, memory and disk of measuring more and more of one person's scans, beside the `fast` pair's.

python benchmarks/series_cost.py COUNTS BASELINE FOLLOWUP [LATER ...]     COUNTS is such as 2,4,12
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from adpipe import load_config
from adpipe.workflows.steps import CHANGE, REGIONS, SEGMENTATION, SERIES


def timed(step, inputs, files, folder):
    start, needed = time.process_time(), {name: files[name] for name in step.needs if name in files}
    made, findings = step.run(load_config(["fast"]), inputs | needed, folder.joinpath)
    return time.process_time() - start, made, findings


def visits(scans):
    blank = [None] * len(scans)
    return {"t1w": scans, "mask": blank, "orientation": blank, "years": list(range(len(scans)))}


def main(counts, scans, folder):
    files = timed(SEGMENTATION, {"t1w": scans[0], "mask": None, "orientation": None}, {}, folder)[1]
    files |= timed(REGIONS, {}, files, folder)[1]
    for count in counts:
        pair_s = timed(CHANGE, visits(scans[:2]), files, folder)[0]
        series_s, made, findings = timed(SERIES, visits(scans[:count]) | {"part": [1] * count}, files, folder)
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{len(findings.series.used)} of {count} visits: pair {pair_s:.1f} s, series {series_s:.1f} s "
            f"({series_s / max(count - 2, 1) / pair_s:.2f} pairs for each further visit), peak {peak_gb:.2f} GB, "
            f"{sum(path.stat().st_size for path in made.values()) / 1e6 / count:.1f} MB a visit",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sorted(map(int, sys.argv[1].split(","))), list(map(Path, sys.argv[2:])), Path(scratch))
