import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from feint.config.cluster import ClusterConfig
from feint.config.recipe import load_recipe
from feint.errors import InputError
from feint.pipeline.slurm.scripts import job_scripts
from feint.pipeline.slurm.submit import job_states, submit_jobs
from tests.cluster.slurm import wait_until

ODD_NAME = 'it\'s "$(touch injected)" `touch injected`; 100%j #1 é'


def scripts(inputs, gpus=True, **overrides):
    dotted = {key.replace("__", "."): value for key, value in overrides.items()}
    return job_scripts(load_recipe(inputs / "recipe.yaml", dotted), gpus)


def directives(script):
    return dict(
        shlex.split(line)[1][2:].partition("=")[::2]
        for line in script.splitlines()
        if line.startswith("#SBATCH")
    )


def test_a_dry_run_prints_and_leaves_nothing(inputs, tmp_path, cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = cli("submit", inputs / "recipe.yaml", "--out", tmp_path / "run", "--dry-run")
    assert re.findall(r"# ---- (\w+)", outcome.out) == ["prepare", "negatives", "train", "export", "eval"]
    assert outcome.out.startswith("# prepare -> negatives -> train -> export -> eval")
    assert re.search(
        r"^# train +- +1 +1 +- +- +- +04:00:00", outcome.out.partition("# ----")[0], re.MULTILINE
    )
    outcome = cli("submit", inputs / "recipe.yaml", "--out", tmp_path / "run")
    assert outcome.status == 2 and "sbatch is not on the PATH" in outcome.err
    assert not (tmp_path / "run").exists()


def test_tasks_and_gpus_follow_from_one_setting(inputs):
    cluster = {"cluster__gpu_type": "a100", "cluster__partition": "gpu", "cluster__cpu_partition": "cpu"}
    found = scripts(
        inputs,
        train__devices="4",
        train__nodes="2",
        train__batch_size="8",
        cluster__prepare_jobs="16",
        **cluster,
    )
    train, prepare = directives(found["train"]), directives(found["prepare"])
    assert (train["nodes"], train["ntasks-per-node"], train["gres"], train["partition"]) == (
        "2",
        "4",
        "gpu:a100:4",
        "gpu",
    )
    assert (prepare["array"], prepare["partition"], prepare.get("gres")) == ("0-15", "cpu", None)
    assert "gres" not in directives(scripts(inputs, gpus=False)["train"])
    assert "negatives" not in scripts(inputs, train__objective="contrastive")


def test_each_stage_may_ask_for_its_own_resources(inputs):
    shared = {
        "cluster__memory_gb": "64",
        "cluster__options": ["constraint=ib"],
        "cluster__cpu_partition": "cpu",
    }
    own = {"cluster__train__time": "2-0", "cluster__train__options": ["gpus-per-task=1", "mem-per-gpu=40G"]}
    own |= {"cluster__export__memory_gb": "8", "cluster__export__partition": "short"}
    found = {stage: directives(script) for stage, script in scripts(inputs, **shared, **own).items()}
    asked = {
        stage: [found[stage].get(key) for key in ("time", "mem", "partition", "gres")] for stage in found
    }
    assert asked["prepare"] == ["04:00:00", "64G", "cpu", None]
    assert asked["train"] == ["2-0", None, None, None] and found["train"]["gpus-per-task"] == "1"
    assert asked["export"] == ["04:00:00", "8G", "short", None]
    assert all(options["constraint"] == "ib" for options in found.values())
    with pytest.raises(InputError, match=r"cluster\.eval\.time is '4h'"):
        scripts(inputs, cluster__eval__time="4h")


def run_script(script, folder, step, **variables):
    """Under bash, with stand-ins for srun and scontrol that record how they were called."""
    (folder / "bin").mkdir()
    for name, body in {
        "srun": f'printf "%s\\n" "$@" >> "$RECORD/srun"\n{step}',
        "scontrol": 'echo "$@" >> "$RECORD/scontrol"',
    }.items():
        (folder / "bin" / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / "bin" / name).chmod(0o755)
    variables |= {"PATH": f"{folder}/bin:{os.environ['PATH']}", "RECORD": str(folder), "SLURM_JOB_ID": "7"}
    status = subprocess.run(["bash", "-c", script], env=variables, timeout=60).returncode
    return status, *(
        (folder / name).read_text().splitlines() if (folder / name).exists() else []
        for name in ("srun", "scontrol")
    )


WARNED_TWICE = "trap '' USR1; sleep 0.1; kill -USR1 $PPID; sleep 0.1; kill -USR1 $PPID; sleep 0.1; exit"


@pytest.mark.parametrize(
    ("step", "restarts", "expected"),
    [
        ("exit 0", "0", (0, [])),
        ("exit 2", "0", (2, [])),
        ("exit 75", "0", (75, ["requeue 7"])),
        ("exit 75", "20", (75, [])),
        (f"{WARNED_TWICE} 1", "3", (1, ["requeue 7"])),
        (f"{WARNED_TWICE} 0", "0", (0, [])),
    ],
)
def test_a_job_requeues_once_and_only_when_interrupted(inputs, tmp_path, step, restarts, expected):
    status, _, requeues = run_script(scripts(inputs)["train"], tmp_path, step, SLURM_RESTART_COUNT=restarts)
    assert (status, requeues) == expected


def test_a_container_stands_between_srun_and_python(inputs, tmp_path):
    container = {"cluster__prefix": "apptainer exec --nv 'my $image.sif'", "cluster__python": "python3"}
    _, arguments, _ = run_script(scripts(inputs, **container)["train"], tmp_path, "")
    assert arguments[-10:-2] == [
        "apptainer",
        "exec",
        "--nv",
        "my $image.sif",
        "python3",
        "-m",
        "feint",
        "job",
    ]


def test_a_job_that_submits_does_not_pass_its_own_resources_on(inputs, tmp_path, slurm, monkeypatch):
    own = {"SLURM_JOB_ID": "1", "SLURM_CPU_BIND": "quiet,mask_cpu:0xF0", "SLURM_MEM_PER_CPU": "100"}
    for name, value in (own | {"SLURM_TRES_PER_TASK": "cpu=64", "MINE": "kept"}).items():
        monkeypatch.setenv(name, value)
    recipe = load_recipe(inputs / "recipe.yaml", {"out": str(tmp_path)})
    script = f"#!/bin/bash\n#SBATCH --output={tmp_path}/log\nenv > {tmp_path}/env\n"
    (job,) = submit_jobs(recipe, {"train": script}).values()
    wait_until(lambda: job_states([job]) == {job: "completed"}, 60)
    seen = (tmp_path / "env").read_text()
    assert "MINE=kept" in seen and not re.search("0xF0|MEM_PER_CPU=100|cpu=64", seen)


def test_paths_and_names_stay_text(inputs, tmp_path, monkeypatch):
    (tmp_path / ODD_NAME).mkdir()
    monkeypatch.chdir(tmp_path / ODD_NAME)
    script = scripts(inputs, out=ODD_NAME, cluster__account=ODD_NAME)["train"]
    _, arguments, _ = run_script(script, tmp_path, "")
    assert arguments[-2:] == [f"{tmp_path}/{ODD_NAME}/{ODD_NAME}/slurm/recipe.yaml", "train"]
    assert directives(script)["account"] == ODD_NAME
    assert not list(tmp_path.rglob("injected"))
    with pytest.raises(InputError, match="control character"):
        scripts(inputs, cluster__partition="a\ntouch injected")


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("30", 1800), ("5:30", 330), ("1:02:03", 3723), ("2-3", 183600), ("1-0:1", 86460), ("0", 0)],
)
def test_times_are_read_as_slurm_reads_them(time, seconds):
    assert ClusterConfig(time=time).seconds == seconds


@pytest.mark.parametrize(
    "settings", [{"time": "4h"}, {"time": "3"}, {"options": ("ntasks=3",)}, {"options": ("-N 2",)}]
)
def test_bad_cluster_settings(settings):
    with pytest.raises(InputError):
        ClusterConfig(**settings)


def test_slurm_refuses_early_and_a_mismatch_ends_quickly(inputs, tmp_path, cli, slurm):
    recipe = [inputs / "recipe.yaml", "--out", tmp_path / "run"]
    for command in ("check", "submit"):
        outcome = cli(command, *recipe, "--cluster.partition", "absent")
        assert outcome.status == 2 and "nvalid partition" in outcome.err
    assert cli("check", *recipe, "--cluster.partition", "main", "--train.accelerator", "auto").status == 0
    mismatch = slurm("srun", "--ntasks=2", sys.executable, "-m", "feint", "train", *recipe)
    assert mismatch.returncode == 2 and mismatch.stderr.count("started 2 processes") == 2
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_submitted_recipe_reaches_its_report_through_one_requeue(inputs, tmp_path, cli, slurm, monkeypatch):
    monkeypatch.setenv("DAWDLE", "1")
    out = tmp_path / ODD_NAME
    shutil.copy(inputs / "test.jsonl", tmp_path)
    settings = {
        **{"out": out, "data.dataset": "null", "data.test.verbs": tmp_path / "test.jsonl"},
        **{"negatives.model": "distilbert/distilbert-base-uncased", "negatives.selection": "false"},
        **{"train.devices": 2, "train.max_steps": 40, "train.workers": 1, "train.accelerator": "auto"},
        **{"eval.sensitivity_captions": 0, "cluster.prepare_jobs": 2, "cluster.negatives_jobs": 2},
        **{"cluster.prefix": "env CONTAINED=1", "cluster.export.time": "10"},
    }
    command = [
        "submit",
        inputs / "recipe.yaml",
        *(word for key in settings for word in (f"--{key}", settings[key])),
    ]
    outcome = cli(*command)
    assert outcome.status == 0, outcome.err
    jobs = json.loads((out / "slurm/jobs.json").read_text())
    assert "in the queue already" in cli(*command).err
    assert re.search(rf"^eval +{jobs['eval']} +pending \(Dependency\)", cli("status", out).out, re.MULTILINE)

    def logs():
        return "".join(
            f"== {path.name}\n{path.read_text()}" for path in sorted((out / "slurm").glob("*.log"))
        )

    def queue_is_empty():
        return not slurm("squeue", "--noheader").stdout

    wait_until(lambda: (out / "logs/metrics.csv").exists() or queue_is_empty(), 900, logs)
    slurm("scancel", "--batch", "--signal=USR1", jobs["train"])
    wait_until(queue_is_empty, 900, logs)
    assert (out / "report.html").exists() and "Traceback" not in logs(), logs()
    assert "Restarts=1 " in slurm("scontrol", "show", "job", jobs["train"]).stdout
    trained = json.loads((out / "metrics.json").read_text())["train"]
    assert (trained["steps"], trained["world_size"]) == (40, 2)
    assert 10 <= trained["resumed_from_step"] < 40
    assert len(list((out / "slurm").glob("*.log"))) == 7
    assert cli("status", out).out.count("done: ") == 5


def test_a_local_run_leaves_the_replacement_of_queued_jobs_alone(inputs, tmp_path, cli, slurm):
    command = ["train", inputs / "recipe.yaml", "--out", tmp_path / "run"]
    assert cli(*command).status == 0
    waiting = ["--overwrite", "--cluster.options", "begin=now+1hour"]
    assert cli("submit", *command[1:], *waiting).status == 0
    outcome = cli(*command)
    jobs = json.loads((tmp_path / "run/slurm/jobs.json").read_text())
    slurm("scancel", *jobs.values())
    assert outcome.status == 2 and "in the queue already" in outcome.err
    assert (tmp_path / "run/.replacement").is_dir()
    wait_until(lambda: not slurm("squeue", "--noheader").stdout, 60)
    assert cli(*command).status == 0
