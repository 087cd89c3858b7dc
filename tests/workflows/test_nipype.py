"""The subject's workflow and its interfaces, in a user's own graph."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import pytest
from nipype import Node
from traits.trait_errors import TraitError

from adpipe import load_config
from adpipe.workflows.interfaces import INTERFACES, FitShapes, MeasureChange
from adpipe.workflows.subject import init_subject_wf

OWN_GRAPH = """
import json, sys
from nipype import IdentityInterface, Node, Workflow
import standins
from adpipe.imaging import anatomy, change
from adpipe.workflows.subject import init_subject_wf

anatomy.analyse_scan, change.measure_change = standins.analyse_scan, standins.measure_change
scans = Node(IdentityInterface(["t1w"]), "scans", iterables=("t1w", [sys.argv[1:3], sys.argv[2:0:-1]]))
subject, mine = init_subject_wf(), Workflow("mine", base_dir=".")
subject.inputs.inputnode.years = [0, 2]
mine.connect(scans, "t1w", subject, "inputnode.t1w")
nodes = mine.run("MultiProc", {"n_procs": 2, "memory_gb": 8}).nodes
found = [(node.name, node.result.outputs.get_traitsfree()) for node in nodes]
open("found.json", "w").write(json.dumps(found))
"""


def test_the_graph_shows_the_pipeline_and_each_node_has_only_its_settings():
    workflow = init_subject_wf(config=load_config(["fast"]))
    edges = {(a.name, b.name) for a, b in workflow._graph.edges if "putnode" not in a.name + b.name}
    assert edges == {("segmentation", "change"), ("segmentation", "shape")}
    assert workflow.inputs.change.method == "gauss-newton" and not hasattr(workflow.inputs.segmentation, "method")


def test_inputs_are_typed():
    for interface in INTERFACES.values():
        kinds = {type(trait.trait_type).__name__ for trait in interface().inputs.traits(transient=None).values()}
        assert kinds and "Any" not in kinds
    for wrong in ({"method": "demons"}, {"t1w": ["absent.nii", "gone.nii"]}, {"years": ["then", "now"]}):
        with pytest.raises(TraitError):
            MeasureChange(**wrong)


def test_the_workflow_runs_inside_another_under_multiproc(inputs, tmp_path):
    scans = [inputs.folder / inputs.scan("A", days=days)["t1w"] for days in (0, 730)]
    script = f"import sys; sys.path.append({str(Path(__file__).parents[1] / 'cli')!r})\n{OWN_GRAPH}"
    done = subprocess.run([sys.executable, "-c", script, *scans], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    found = json.loads((tmp_path / "found.json").read_text())
    assert sorted(name for name, _ in found) == ["change", "change", "segmentation", "segmentation", "shape", "shape"]
    rates = [outputs["measures"]["brain_change_pct_per_year"] for name, outputs in found if name == "change"]
    expected = (nib.load(scans[1]).get_fdata() - nib.load(scans[0]).get_fdata()).sum() / 2
    assert sorted(rates) == pytest.approx(sorted([expected, -expected]), abs=1e-3)


def test_one_interface_needs_no_study(inputs, tmp_path):
    inputs.add(subject="A")
    inputs.labels()
    node = Node(
        FitShapes(labels=inputs.folder / "aseg0.nii.gz", structures=["amygdala_left"]), "fit", base_dir=tmp_path
    )
    outputs = node.run().outputs
    assert nib.load(outputs.amygdala_left).agg_data()[0][:, 0].max() < 0 and outputs.faults == {}
