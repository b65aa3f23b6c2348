"""Choosing a device. Without a driver, torch fails on a card that it is told of just as under an old one."""

import os
import subprocess
import sys

import pytest
import torch

from feint import device
from feint.errors import InputError

without_a_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


@without_a_gpu
def test_a_card_that_cannot_run_a_kernel_is_an_error_with_the_remedy(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match=r"cuda:0 cannot be used .*cu126.*train\.accelerator to cpu"):
        device.local_device()
    with device.using("cpu"):
        assert device.local_device().type == "cpu"


@without_a_gpu
def test_a_gpu_that_was_asked_for_is_never_replaced_by_the_cpu(monkeypatch):
    assert device.local_device().type == "cpu"
    with device.using("cuda"), pytest.raises(InputError, match="is cuda, but torch finds no GPU"):
        device.local_device()
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(InputError, match="This job was given a GPU"):
        device.local_device()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device.local_device().type == "cpu"


@pytest.mark.parametrize("has_bf16", [False, True])
def test_a_stage_names_its_precision_once(capsys, monkeypatch, has_bf16):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    device.release()
    weight, found = torch.ones(2, 2, requires_grad=True), {}
    for half in ("gpu", "anywhere", "anywhere"):
        with device.using("cpu"), device.inference(half, half):
            found[half] = weight @ weight
    assert (found["gpu"].dtype, found["gpu"].requires_grad) == (torch.float32, False)
    assert found["anywhere"].dtype == (torch.bfloat16 if has_bf16 else torch.float32)
    said = f"gpu on the CPU in fp32.\nanywhere on the CPU in {'bf16' if has_bf16 else 'fp32'}.\n"
    assert capsys.readouterr().err == said


def test_a_refusal_of_memory_names_the_remedy():
    with (
        pytest.raises(InputError, match=r"Scoring ran out of memory on .* Lower it\."),
        device.inference("Scoring", remedy="Lower it."),
    ):
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="shapes"), device.inference("Scoring"):
        torch.ones(2, 3) @ torch.ones(2, 3)


@pytest.mark.parametrize(
    ("own", "runnable", "spins"),
    [({}, 1, "3000"), ({}, 12, "300"), ({"OMP_WAIT_POLICY": "passive"}, 1, "None")],
)
def test_the_command_shortens_openmps_spinning_unless_the_user_has_chosen(own, runnable, spins, tmp_path):
    (load := tmp_path / "loadavg").write_text(f"0.10 0.20 0.30 {runnable}/95 4321\n")
    code = f"import os, feint.process as p; p._LOAD = p.Path({str(load)!r}); p.tune_process()"
    code += "; print(os.environ.get('GOMP_SPINCOUNT'))"
    environment = {
        name: value for name, value in os.environ.items() if "OMP_" not in name and "KMP_" not in name
    }
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment | own, text=True).strip()
        == spins
    )
