"""What is found out about a machine before anything is downloaded."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from farm.cluster import hardware
from farm.cluster.hardware import GIB, Device
from farm.cluster.toolchain import compiler_trouble, driver_trouble
from farm.config.committees import CommitteeConfig, load_committee
from farm.engines.checkpoints import hub
from farm.errors import RunError
from farm.judging.preflight import check_disk, preflight
from tests.support.cli import REPOSITORY, Notes, write_committee
from tests.support.web import serving

NOBODY = CommitteeConfig("none", (), Path())
GPU = Device("GPU", "cuda", 24 * GIB, 24 * GIB, 8, ("vllm", "torch"))


@pytest.mark.parametrize(
    ("said", "build", "remedy"),
    [
        ("535.104.05, NVIDIA A10", "13.0", "needs 580 or newer; update the driver"),
        ("580.65.06, NVIDIA A10", None, "install torch's CUDA build"),
        ("580.65.06, NVIDIA A10", "13.0", "check CUDA_VISIBLE_DEVICES"),
        ("Failed to initialize NVML: Driver/library version mismatch", "13.0", "reinstall it"),
    ],
)
def test_a_gpu_that_cannot_be_used_stops_a_run_with_its_remedy(monkeypatch, said, build, remedy):
    Path("nvidia-smi").write_text(f"#!/bin/sh\necho '{said}'\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(RunError, match=remedy):
        preflight(NOBODY, [replace(hardware.main_memory(), gpu_trouble=driver_trouble(build))], Notes(), is_named=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert driver_trouble(build) is None


_NVIDIA_SMI = """#!/bin/sh
case "$1" in
  --query-gpu=driver_version,name) echo '{driver}, NVIDIA X' ;;
  --query-gpu=compute_cap,memory.total,name) printf '%s, NVIDIA X\\n' {cards} ;;
  *) exit 2 ;;
esac
"""


def script(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    Path(path).chmod(0o755)


@pytest.mark.skipif(sys.platform != "linux" or bool(compiler_trouble()), reason="vLLM needs Linux and a compiler")
@pytest.mark.parametrize(
    ("driver", "cards", "settings", "why_not"),
    [
        ("580.65.06", "'9.0, 81559'", {}, None),
        ("590.44", "'6.1, 8192' '7.5, 15360'", {}, None),
        ("580.95.05", "'12.1, [N/A]'", {}, None),
        ("580.65.06", "'7.0, 32768'", {}, "compute capability 7.0, and it takes 7.5"),
        ("580.65.06", "'8.6, 4096'", {}, "has 4.0 GiB, and it takes 6"),
        ("535.104.05", "'8.0, 40960'", {}, "needs 580 or newer"),
        ("580.65.06", "'9.0, 81559'", {"CC": "no-such-compiler"}, "needs a C compiler"),
        ("580.65.06", "'9.0, 81559'", {"CUDA_VISIBLE_DEVICES": ""}, "hides every card"),
        ("Driver/library version mismatch", "", {}, "reinstall it"),
        (None, None, {}, "nvidia-smi is not on the PATH"),
    ],
)
def test_quickstart_installs_vllm_for_a_card_that_it_supports_or_says_why_not(driver, cards, settings, why_not):
    shutil.copytree(REPOSITORY / "scripts", "scripts", ignore=shutil.ignore_patterns("studies", "training"))
    for name in ("farm", "evidence_store", "pyproject.toml"):
        Path(name).symlink_to(REPOSITORY / name)
    # With -S it has no libraries, as in a new environment.
    script(".venv/bin/python", f'#!/bin/sh\n[ "$2" = pip ] && echo "$@" || exec {sys.executable} -S "$@"\n')
    script(".venv/bin/astral", '#!/bin/sh\necho astral "$@"\n')
    script("bin/gcc", "")
    for tool in ("bash", "dirname", "cksum", "grep"):
        Path("bin", tool).symlink_to(shutil.which(tool))
    if driver:
        script("bin/nvidia-smi", _NVIDIA_SMI.format(driver=driver, cards=cards))
    environment = {"PATH": str(Path("bin").absolute()), "PYTHON": sys.executable} | settings
    done = subprocess.run(["scripts/quickstart"], env=environment, capture_output=True, text=True, check=True)
    installed, ran = done.stdout.splitlines()
    assert installed.split()[-1] == ("." if why_not else ".[vllm]")
    assert (why_not or "has a card for vLLM") in done.stderr
    assert ran == "astral verify examples/claims.jsonl"


@pytest.mark.parametrize(
    ("capability", "gib", "trouble"),
    [
        ((8, 9), 22, None),
        ((13, 0), 22, None),
        ((7, 0), 22, "compute capability 7.0, and torch's build has kernels for 7.5, 8.0, 9.0, 12.0"),
        ((11, 0), 22, "compute capability 11.0"),
        ((8, 0), 2, "2.0 GiB free"),
    ],
)
def test_a_card_is_used_only_if_torch_has_kernels_for_it_and_it_has_room(monkeypatch, capability, gib, trouble):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (gib * GIB, 24 * GIB))
    [device] = hardware.usable_gpus([hardware.describe_gpu(0)])
    if trouble:
        assert device.kind == "cpu"
        assert trouble in device.gpu_trouble
    else:
        assert device.capability == float("{}.{}".format(*capability))
        assert 0 < device.host_free <= hardware.main_memory().total


def test_only_the_default_committee_goes_to_the_cpu_from_a_card_that_is_too_small():
    devices, notes = [replace(hardware.main_memory(), gpu_trouble="it is full", has_weak_gpu=True)], Notes()
    preflight(NOBODY, devices, notes, is_named=False)
    assert notes.notes == ["Warning: the models will run on the CPU, since it is full."]
    with pytest.raises(RunError, match="it is full"):
        preflight(NOBODY, devices, notes)


def test_a_missing_compiler_and_a_gated_model_are_named_together(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    committee = load_committee(str(write_committee([{"name": "a", "family": "a", "model": "some/gated"}])))
    with serving(lambda _: (401, {"X-Error-Code": "GatedRepo", "Content-Length": "0"}, b"")) as site:
        monkeypatch.setattr(hub, "_hub_answers", lambda: True)
        monkeypatch.setattr(hub, "hf_hub_url", lambda *_, **__: site.url)
        with pytest.raises(RunError, match=r"needs a C compiler.*some/gated is gated.*HF_TOKEN"):
            preflight(committee, [replace(GPU, compiler_trouble=compiler_trouble())], Notes())


def test_too_little_disk_is_refused():
    check_disk(1)
    with pytest.raises(RunError, match="set HF_HOME"):
        check_disk(1000 * shutil.disk_usage("/").total)


def test_the_limits_of_a_jobs_own_control_group_count(monkeypatch):
    Path("groups/job/step").mkdir(parents=True)
    for name, text in (("job/step/memory.max", "max"), ("job/memory.max", str(GIB)), ("job/cpu.max", "1000 1000")):
        Path("groups", name).write_text(text)
    Path("own").write_text("0::/job/step\n")
    monkeypatch.setattr(hardware, "_GROUPS", Path("groups"))
    monkeypatch.setattr(hardware, "_OWN_GROUPS", Path("own"))
    assert hardware.main_memory().total == GIB
    assert hardware.main_memory().cores == 1
