"""A recipe as SLURM job scripts, one for each stage."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

import jinja2

from feint.config.recipe import Recipe
from feint.errors import InputError
from feint.files import shipped
from feint.train.distributed.signals import TRY_AGAIN

CPUS_PER_GPU = 8


def slurm_folder(recipe: Recipe) -> Path:
    """Holds the scripts, their logs, and the recipe as it was submitted."""
    return recipe.out / "slurm"


def submitted_recipe(recipe: Recipe) -> Path:
    return slurm_folder(recipe) / "recipe.yaml"


def job_scripts(recipe: Recipe, gpus: bool) -> dict[str, str]:
    """By stage, in the order in which they run."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("slurm")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["quoted"] = lambda value: shlex.quote(str(value))
    scripts = {}
    for stage, resources in _resources(recipe, gpus).items():
        options = _common_options(recipe, stage, gpus, "array" in resources) | resources
        options |= recipe.cluster.extra_options
        scripts[stage] = templates.get_template("job.sbatch").render(
            options=[_directive(name, value) for name, value in options.items() if value is not None],
            stage=stage,
            parts=_parts(recipe).get(stage),
            has_cpus=options["cpus-per-task"] is not None,
            folder=Path.cwd(),
            python=sys.executable,
            recipe=submitted_recipe(recipe),
            setup=recipe.cluster.setup,
            max_requeues=recipe.cluster.max_requeues,
            try_again=TRY_AGAIN,
        )
    return scripts


def _parts(recipe: Recipe) -> dict[str, int]:
    """The stages that this recipe needs as job arrays, and their sizes."""
    parts = {}
    if recipe.data.annotations:
        parts["prepare"] = recipe.cluster.prepare_jobs
    if recipe.train.objective != "contrastive":
        parts["negatives"] = recipe.cluster.negatives_jobs
    return parts


def _resources(recipe: Recipe, gpus: bool) -> dict[str, dict[str, object]]:
    """Tasks and GPUs come from the same two settings, so they cannot disagree."""
    train, cluster = recipe.train, recipe.cluster

    def tasks(nodes: int, per_node: int, on_gpu: bool) -> dict[str, object]:
        kind = f"{cluster.gpu_type}:" if cluster.gpu_type else ""
        return {
            "partition": cluster.partition if on_gpu else cluster.cpu_partition or cluster.partition,
            "nodes": nodes,
            "ntasks-per-node": per_node,
            "gres": f"gpu:{kind}{per_node}" if on_gpu and gpus else None,
        }

    uses_gpu = {"prepare": False, "negatives": not recipe.negatives.chat.endpoint}
    arrays = {
        stage: tasks(1, 1, uses_gpu[stage]) | {"array": f"0-{count - 1}"}
        for stage, count in _parts(recipe).items()
    }
    return arrays | {
        "train": tasks(train.nodes, train.devices, on_gpu=True),
        "export": tasks(1, 1, on_gpu=False),
        "eval": tasks(1, train.devices, on_gpu=True),
    }


def _common_options(recipe: Recipe, stage: str, gpus: bool, is_array: bool) -> dict[str, object]:
    cluster, logs = recipe.cluster, str(slurm_folder(recipe)).replace("%", "%%")
    if "\\" in logs:
        raise InputError(f"SLURM cannot write logs under {recipe.out}, which holds a backslash. Rename it.")
    return {
        "job-name": re.sub(r"[^\w.-]", "_", f"{recipe.out.name}-{stage}"),
        "output": f"{logs}/{stage}-{'%A_%a' if is_array else '%j'}.log",
        "open-mode": "append",
        "account": cluster.account,
        "qos": cluster.qos,
        "time": cluster.time,
        "signal": f"B:USR1@{cluster.warning_seconds}",
        "requeue": True,
        "kill-on-invalid-dep": "yes",
        "mem": cluster.memory_gb and f"{cluster.memory_gb}G",
        "cpus-per-task": cluster.cpus or (CPUS_PER_GPU if gpus else None),
    }


def _directive(name: str, value: object) -> str:
    """sbatch reads these lines itself: it knows quotes and backslashes, and expands nothing."""
    if value is True:
        return f"--{name}"
    if not (text := str(value)).isprintable():
        raise InputError(f"sbatch's --{name} would be {text!r}, but cannot hold a control character.")
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return f"--{name}={text}" if re.fullmatch(r"[\w@%:,./-]+", text) else f'--{name}="{escaped}"'


def listing(scripts: Mapping[str, str]) -> str:
    return "\n".join(f"# ---- {stage}.sbatch\n{script}" for stage, script in scripts.items())
