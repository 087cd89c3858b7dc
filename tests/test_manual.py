"""Every code block of the manual is run, page by page and in order, on small made-up inputs.

A real shell reads the shell blocks, with an `adpipe` that only notes its words. Those are then run in this process,
with settings added that make them quick.
"""

import csv
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from adpipe.atlases.template import DATA, MAP_GRID, load_atlas
from adpipe.cli import main
from adpipe.config.cohort import CohortConfig
from adpipe.config.loading import KEY_TYPES, load_config
from adpipe.datasets.read import read_cohort
from adpipe.geometry.files import save_volume
from adpipe.geometry.sampling import resample
from adpipe.geometry.volume import Volume

ROOT = Path(__file__).resolve().parents[1]
PAGES = {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
BENCHMARKS = "docs/performance.md"
WITH_CODE = sorted(page for page, text in PAGES.items() if FENCE.search(text) and page != BENCHMARKS)

SHELL = r"""
set -eu
MAKE=$(command -v make) PATH=  # Any program that has no stand-in here fails the block.
SGE_TASK_ID=1 SLURM_ARRAY_TASK_ID=0
exec() { "$@"; }
adpipe() { printf '%s\t' "$@" >> "$CALLS"; echo >> "$CALLS"; }
make() { "$MAKE" --dry-run --directory "$CHECKOUT" "$@"; }
source() { test "$1" = .venv/bin/activate; }
qsub() { test -f "${@: -1}"; }
bsub() { [[ $(< /dev/stdin) == *adpipe* ]]; }
sbatch() { eval "${@: -1}"; }
apptainer() {
  if [ "$1" = build ]; then test -f "$CHECKOUT/$3"; return; fi
  while [ "$1" != adpipe.sif ]; do shift; done
  adpipe "${@:2}"
}
"""


def scan(path, seed):
    """It covers the brain, so what the stand-in imaging hands back serves as a map."""
    grid = MAP_GRID.with_spacing(12)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_volume(Volume(np.random.default_rng(seed).random(grid.shape, "f4"), grid), path)


def make_download(folder):
    rows = [["PHASE", "PTID", "RID", "VISCODE2", "EXAMDATE", "DIAGNOSIS"]]
    for number, diagnoses in enumerate(3 * ["11", "33", "22", "23"], 9001):  # CN, AD, sMCI and pMCI.
        person = f"999_S_{number}"
        name = f"ADNI_{person}_MR_MPRAGE_br_raw_20060111120000000_1_S{number}_I{number}.nii"
        scan(folder / f"ADNI/{person}/MPRAGE/2006-01-10_10_11_12.0/I{number}/{name}", number)
        visits = zip(("bl", "m36"), ("2006-01-10", "2009-01-10"), diagnoses, strict=True)
        rows += [["ADNI1", person, number, *visit] for visit in visits]
    with (folder / "DXSUM_05Mar2031.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def make_bids(folder):
    labels = [f"{number:02}" for number in range(1, 7)]
    for label in labels:
        scan(folder / f"sub-{label}/anat/sub-{label}_T1w.nii", int(label))
    rows = "".join(f"sub-{label}\t{('CN', 'AD')[int(label) % 2]}\n" for label in labels)
    (folder / "participants.tsv").write_text(f"participant_id\tdiagnosis\n{rows}")


def make_atlas(stem):
    save_volume(resample(load_atlas(), MAP_GRID, nearest=True), Path(f"{stem}.nii.gz"))
    shutil.copy(DATA / "regions.tsv", f"{stem}.tsv")


class Reader:
    """Follows one page, in a folder that holds what the page takes for granted. /data stands for that folder."""

    def __init__(self, adpipe, queue, settings):
        self.adpipe, self.queue, self.settings = adpipe, queue, settings

    def sh(self, block):
        if named := re.match(r"#!/bin/sh\n# (\S+)", block):
            Path(named[1]).write_text(block)
        (calls := Path("calls")).write_text("")
        places = {"CALLS": str(calls.resolve()), "CHECKOUT": str(ROOT)}
        subprocess.run(["bash", "-c", SHELL + block], env=os.environ | places, check=True)
        for line in calls.read_text().splitlines():
            words = [re.sub("^/data/", "", word) for word in line.split("\t")[:-1]]
            command = main.commands.get(words[0], main.commands["bids-app"])
            takes_settings = any(option.name == "overrides" for option in command.params)
            self.adpipe(*words, *self.settings * takes_settings)
            assert bool(self.queue()) == ("--slurm" in words)

    def python(self, block):
        exec(block, {})

    def yaml(self, block):
        Path("example.yaml").write_text(block)
        assert self.adpipe("config", "example.yaml") != self.adpipe("config")

    def csv(self, block):
        Path("example.csv").write_text(block)
        subjects = read_cohort(Path("example.csv"), CohortConfig()).subjects
        assert sum(len(subject.scans) for subject in subjects) == len(block.splitlines()) - 1

    def text(self, block):
        """A listing or a formula."""
        assert not re.search("^adpipe ", block, re.MULTILINE)


@pytest.mark.parametrize("page", WITH_CODE)
def test_the_blocks_run(page, adpipe, inputs, queue, quick, standins, monkeypatch):
    blocks = FENCE.findall(PAGES[page])
    shell = "".join(block for language, block in blocks if language == "sh")
    settings = [*quick, "--set=shape.structures=hippocampus_left", "--set=shape.permutations=100", "--jobs=1"]
    if re.search(r"\b(download|bids)\b", shell):  # The stand-in imaging draws no structure that has a surface.
        settings.append("--set=stats.measures=gm")
    monkeypatch.chdir(inputs.folder)
    if "adpipe check download" in shell:
        make_download(Path("download"))
    elif shell.startswith("adpipe norms"):
        inputs.maps(42)
        for age, row in enumerate(inputs.rows, 50):
            row["age"] = age
        inputs.labels()
    else:
        make_atlas("schaefer400")
        inputs.maps(8)
        inputs.rows[6]["subject"] = "012"
        inputs.labels()
        shutil.copy("manifest.csv", "new_people.csv")
        make_bids(Path("bids"))
    if re.match(r"adpipe \S+ study", shell):
        adpipe("preprocess", "manifest.csv", "study")
    reader = Reader(adpipe, queue, settings)
    for language, block in blocks:
        getattr(reader, language or "text")(block)
    for result in re.findall(r"`((?:study|predictions)/[\w/.-]+\.\w+)`", PAGES[page]):
        assert Path(result).exists()


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_commands_and_settings_named_in_the_text_exist(page):
    sections = {key.partition(".")[0] for key in KEY_TYPES}
    for code in re.findall("`([^`]+)`", FENCE.sub("", PAGES[page])):
        if command := re.match("adpipe ([a-z][a-z-]+)", code):
            assert command[1] in main.commands
        for key, value in re.findall(r"(?<![\w./-])([a-z_]+(?:\.[a-z_]+)+)(=\S+)?", code):
            if key.partition(".")[0] in sections and not key.endswith((".tsv", ".json", ".yaml", ".gii", ".py", ".md")):
                assert any(f"{known}.".startswith(f"{key}.") for known in KEY_TYPES), key
                load_config([], [key + value] if value else [])


def anchors(path):
    headings = re.findall("^#+ (.*)", FENCE.sub("", path.read_text("utf-8")), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", PAGES[page])):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path)


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"]({page})" not in PAGES["README.md"]] == ["README.md"]
