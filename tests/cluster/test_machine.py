"""What is found out about a machine before anything is downloaded."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from farm.cluster import hardware
from farm.cluster.hardware import GIB, Device
from farm.cluster.toolchain import compiler_trouble, driver_trouble
from farm.config.committees import CommitteeConfig, load_committee
from farm.engines import hub
from farm.errors import RunError
from farm.judging.preflight import check_disk, preflight
from tests.support.cli import Notes, write_committee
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


def test_only_the_default_committee_goes_to_the_cpu_from_a_card_that_is_too_small():
    devices, notes = [replace(hardware.main_memory(), gpu_trouble="it is full", has_small_gpu=True)], Notes()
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
    assert (hardware.main_memory().total, hardware.main_memory().cores) == (GIB, 1)
