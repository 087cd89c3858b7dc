"""One subject's Nipype workflow, and what that subject's process runs."""

import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from nipype import IdentityInterface, Node, Workflow
from nipype import logging as nipype_logging

from adpipe.config import Config
from adpipe.workflows.interfaces import INTERFACES, setting_inputs
from adpipe.workflows.results import StepResult, SubjectResults
from adpipe.workflows.step import Findings
from adpipe.workflows.steps import STEPS


def _first(values):  # type: ignore[no-untyped-def]  # Nipype runs this from its source, without the module.
    return values[0] if isinstance(values, list) else values


def init_subject_wf(
    *,
    config: Config | None = None,
    steps: Collection[str] = ("segmentation", "change", "shape"),
    n_threads: int = 1,
    name: str = "subject_wf",
) -> Workflow:
    """Build the Nipype workflow of one subject.

    Parameters
    ----------
    config : Config, optional
        The settings, as from `adpipe.load_config`. Each node gets only those that it reads.
    steps : collection of str
        The steps to include. Leave out ``"change"`` for a subject with one scan, and add ``"regions"`` for the
        parcellation and thickness.
    n_threads : int
        The CPUs that each node asks the plugin for. A step keeps only one busy.
    name : str
        The workflow's name.

    Returns
    -------
    Workflow
        Its ``inputnode`` takes ``t1w`` and ``years``, and optionally ``mask`` and ``orientation``: lists over the
        visits, the baseline first. An input whose step is left out, such as the ``labels`` of shape, is there too.
        Its ``outputnode`` gives each output as ``<step>_<output>``, such as ``segmentation_gm_modulated``.
    """
    config, workflow = config or Config(), Workflow(name)
    resources = {"n_procs": n_threads, "mem_gb": config.execution.memory_per_subject_gb}
    nodes: dict[str, Node] = {}
    entering: list[tuple[Any, Node, str]] = []
    for step in sorted((STEPS[step] for step in steps), key=list(STEPS.values()).index):
        node = nodes[step.name] = Node(INTERFACES[step.name](**setting_inputs(step, config)), step.name, **resources)
        entering += [((field, _first) if step.scope == "visit" else field, node, field) for field in step.visit_fields]
        for field, sources in step.needs.items():
            if made := [source.split(".") for source in sources if source.partition(".")[0] in nodes]:
                workflow.connect(nodes[made[0][0]], made[0][1], node, field)
            else:
                entering.append((field, node, field))
    leaving = {f"{node.name}_{out}": (node, out) for node in nodes.values() for out in node.outputs.trait_get()}
    fields = list(dict.fromkeys(field for *_, field in entering))
    inputnode = Node(IdentityInterface(fields, mandatory_inputs=False), "inputnode")
    outputnode = Node(IdentityInterface(list(leaving), mandatory_inputs=False), "outputnode")
    for source, node, field in entering:
        workflow.connect(inputnode, source, node, field)
    for field, (node, output) in leaving.items():
        workflow.connect(node, output, outputnode, field)
    return workflow


def run_subject(results: SubjectResults, started: Mapping[str, StepResult], config: Config, then: Callable) -> None:
    """Run the ``started`` steps, and put each into the study as it ends. ``then`` gets the finished results.

    The store stands in for Nipype's cache, which would keep every file twice and not survive a move.
    """
    nipype_logging.getLogger("nipype.workflow").setLevel("CRITICAL")
    workflow = init_subject_wf(config=config, steps=started)
    workflow.base_dir = tempfile.gettempdir()
    quiet = {"crashfile_format": "txt", "create_report": False, "remove_unnecessary_outputs": False}
    workflow.config["execution"] |= quiet | {"crashdump_dir": workflow.base_dir, "stop_on_first_crash": True}
    workflow.remove_nodes([workflow.get_node("inputnode")])  # Each step has its own choice of visits.
    for name in started:
        step, inputs = STEPS[name], workflow.get_node(name).inputs
        visits = step.visit_inputs(results.job.subject)
        inputs.trait_set(**{key: visits[key][0] if step.scope == "visit" else visits[key] for key in step.visit_fields})
        for field, path in results.needed_files(name).items():
            if results.requests[name].needs[field].partition(".")[0] not in started:
                setattr(inputs, field, path)
    errors: list[Exception] = []

    def keep(node: Node, status: str) -> None:
        try:
            if node.interface.error:
                raise node.interface.error
            if status == "end":
                found = node.result.outputs.get_traitsfree()
                files = {field: Path(found[field]) for field in STEPS[node.name].outputs if field in found}
                results.finish(node.name, started[node.name], files, Findings.model_validate(found))
        except Exception as error:
            errors.append(error)
            raise

    try:
        workflow.run("Linear", {"status_callback": keep})  # Linear does not poll.
    except Exception as error:
        raise [*errors, error][0] from None
    then(SubjectResults(results.study, results.job))
