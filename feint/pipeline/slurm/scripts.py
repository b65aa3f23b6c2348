"""A recipe as SLURM job scripts, one for each stage."""

import re
import shlex
import sys
from pathlib import Path

import jinja2

from feint.config.recipe import Recipe
from feint.errors import InputError
from feint.files import shipped
from feint.progress import printable
from feint.train.distributed.signals import TRY_AGAIN

CPUS_PER_GPU = 8
_RIVALS = {
    "mem": ("mem-per-cpu", "mem-per-gpu"),
    "gres": ("gpus", "gpus-per-node", "gpus-per-task"),
    "cpus-per-task": ("cpus-per-gpu",),
}
_SHOWN = {
    "array": "array",
    "nodes": "nodes",
    "ntasks-per-node": "tasks/node",
    "gres": "GPUs/node",
    "cpus-per-task": "cores/task",
    "mem": "memory",
    "time": "time",
    "partition": "partition",
}

Options = dict[str, object]


def slurm_folder(recipe: Recipe) -> Path:
    """Holds the scripts, their logs, and the recipe as it was submitted."""
    return recipe.out / "slurm"


def submitted_recipe(recipe: Recipe) -> Path:
    return slurm_folder(recipe) / "recipe.yaml"


def job_options(recipe: Recipe, gpus: bool) -> dict[str, Options]:
    """Each job's sbatch options, by stage, in the order in which they run."""
    train, parts = recipe.train, _parts(recipe)
    uses_gpu = {"prepare": False, "negatives": not recipe.negatives.chat.endpoint, "export": False}
    # Tasks and GPUs come from the same two settings, so they cannot disagree.
    tasks = dict.fromkeys(parts, (1, 1))
    tasks |= {"train": (train.nodes, train.devices), "export": (1, 1), "eval": (1, train.devices)}
    jobs = {}
    for stage, (nodes, per_node) in tasks.items():
        cluster, on_gpu = recipe.cluster.of_stage(stage), uses_gpu.get(stage, True)
        kind = f"{cluster.gpu_type}:" if cluster.gpu_type else ""
        options = _common_options(recipe, stage, gpus, stage in parts) | {
            "partition": cluster.partition if on_gpu else cluster.cpu_partition or cluster.partition,
            "nodes": nodes,
            "ntasks-per-node": per_node,
            "gres": f"gpu:{kind}{per_node}" if on_gpu and gpus else None,
            "array": f"0-{parts[stage] - 1}" if stage in parts else None,
        }
        # A site's own way of asking for memory, GPUs or cores takes the place of feint's.
        for name, rivals in _RIVALS.items():
            if not cluster.extra_options.keys().isdisjoint(rivals):
                options[name] = None
        jobs[stage] = {
            name: value for name, value in (options | cluster.extra_options).items() if value is not None
        }
    return jobs


def job_scripts(recipe: Recipe, gpus: bool) -> dict[str, str]:
    """By stage, in the order in which they run."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("slurm")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["quoted"] = lambda value: shlex.quote(str(value))
    cluster = recipe.cluster
    return {
        stage: templates.get_template("job.sbatch").render(
            options=[_directive(name, value) for name, value in options.items()],
            stage=stage,
            parts=_parts(recipe).get(stage),
            has_cpus="cpus-per-task" in options,
            folder=Path.cwd(),
            python=shlex.join([*shlex.split(cluster.prefix or ""), cluster.python or sys.executable]),
            recipe=submitted_recipe(recipe),
            setup=cluster.setup,
            max_requeues=cluster.max_requeues,
            try_again=TRY_AGAIN,
        )
        for stage, options in job_options(recipe, gpus).items()
    }


def _parts(recipe: Recipe) -> dict[str, int]:
    """The stages that this recipe needs as job arrays, and their sizes."""
    parts = {}
    if recipe.data.annotations:
        parts["prepare"] = recipe.cluster.prepare_jobs
    if recipe.train.objective != "contrastive":
        parts["negatives"] = recipe.cluster.negatives_jobs
    return parts


def _common_options(recipe: Recipe, stage: str, gpus: bool, is_array: bool) -> Options:
    cluster, logs = recipe.cluster.of_stage(stage), str(slurm_folder(recipe)).replace("%", "%%")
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


def dry_run(recipe: Recipe, gpus: bool) -> str:
    """The chain of jobs and what each asks for, and then their scripts."""
    rows = [["job", *_SHOWN.values()]]
    for stage, options in job_options(recipe, gpus).items():
        rows.append([stage, *(printable(str(options.get(name, "-"))) for name in _SHOWN)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "".join(f"# {'  '.join(map(str.ljust, row, widths)).rstrip()}\n" for row in rows)
    chain = " -> ".join(row[0] for row in rows[1:])
    scripts = "".join(f"\n# ---- {stage}.sbatch\n{text}" for stage, text in job_scripts(recipe, gpus).items())
    return f"# {chain}: each job starts when the one before has succeeded.\n{table}{scripts}"
