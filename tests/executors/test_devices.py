"""Which worker gets which device. The GPUs are only names in the environment."""

import sys

import pytest

import gridrank
from gridrank import devices
from gridrank.config.schema import LocalConfig, Resources
from gridrank.executors.local import _gpu_shares
from gridrank.executors.ray import _is_apple, _Needs, _with_cores_for_gpus
from gridrank.executors.slurm.cores import _gpus_in
from gridrank.predict.batches import Batcher
from predict_support import sample_of, spy_grid, take_calls

CUDA, HIP, ROCR = (f"{name}_VISIBLE_DEVICES" for name in ("CUDA", "HIP", "ROCR"))


@pytest.fixture
def machine(monkeypatch):
    """Sets the variables of a job."""

    def set_up(variables):
        for name in (CUDA, HIP, ROCR):
            monkeypatch.delenv(name, raising=False)
        for name, value in ({"SLURM_JOB_ID": "7"} | variables).items():
            monkeypatch.setenv(name, value)

    return set_up


@pytest.mark.parametrize(
    ("variables", "device", "gpus", "expected"),
    [
        ({ROCR: "4,6"}, "auto", None, [({CUDA: "0"}, 1), ({CUDA: "1"}, 1)]),
        ({HIP: "4,6"}, "cuda", None, [({CUDA: "4", HIP: "4"}, 1), ({CUDA: "6", HIP: "6"}, 1)]),
        ({CUDA: "4,6", ROCR: "4,6"}, "auto", 2, [({CUDA: "4,6"}, 2)]),
        ({CUDA: "4"}, "auto", 0.5, [({CUDA: "4"}, 0.5)] * 2),
        ({CUDA: "4,6"}, "cuda:1", None, [({CUDA: "4,6"}, 1)]),
        ({CUDA: "1,2,3,4"}, "cuda:1", 2, [({CUDA: "1,2"}, 2), ({CUDA: "3,4"}, 2)]),
        ({CUDA: "4,6"}, "cuda:0", None, [({CUDA: "4"}, 1), ({CUDA: "6"}, 1)]),
        ({}, "mps", None, [({}, 1)]),
        ({}, "mps", 0, [({}, 1)]),
        ({}, "mps", 0.5, [({}, 0.5)] * 2),
        ({}, "cuda", None, [({}, 1)]),
        ({}, "auto", None, []),
        ({CUDA: "4,6"}, "cpu", None, []),
    ],
)
def test_the_shares_of_a_machine(machine, variables, device, gpus, expected):
    machine(variables)
    assert _gpu_shares({device}, LocalConfig(predict=Resources(gpus=gpus))) == expected


@pytest.mark.long
@pytest.mark.parametrize(
    ("variables", "overrides", "expected"),
    [
        ({ROCR: "4"}, [], ("cuda", "0")),
        ({CUDA: "4", ROCR: "4"}, ["executor.predict.gpus=0"], ("cpu", "")),
        ({CUDA: "4,6"}, ["device=cuda:1"], ("cuda:1", "4,6")),
        ({}, ["device=mps"], ("mps", None)),
    ],
)
def test_one_worker_sees_the_device_that_it_is_given(
    tmp_path, machine, variables, overrides, expected
):
    machine(variables)
    gridrank.run(spy_grid(tmp_path, shard_size=1, executor={"retries": 0}), overrides)
    calls = take_calls(tmp_path)
    assert {(call["device"], call["gpus"]) for call in calls} == {expected}
    assert expected[0] == "cpu" or len({call["pid"] for call in calls}) == 1


@pytest.mark.parametrize(("visible", "device"), [("", "cuda"), ("4", "cuda:1")])
def test_a_gpu_that_the_worker_lacks_is_refused(machine, visible, device):
    machine({CUDA: visible})
    with pytest.raises(gridrank.InputError, match=f"device is {device}, and the worker was given"):
        devices.worker_device(device)


def test_apple_silicon_is_not_taken_for_cuda(machine, monkeypatch):
    machine({CUDA: "0"})
    monkeypatch.setattr(sys, "platform", "darwin")
    assert devices.worker_device("auto") == "cpu"
    chips = ["M1", "M3-Max", "M60", "AMD-Instinct-MI300X-OAM", "A100"]
    assert [chip for chip in chips if _is_apple({f"accelerator_type:{chip}": 1})] == chips[:2]


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "miopenStatusAllocFailed",
    ],
)
def test_a_library_that_cannot_allocate_halves_the_batch(message):
    def predictor(samples):
        if len(samples) > 2:
            raise RuntimeError(message)
        return [{} for _ in samples]

    batches = Batcher(predictor, 8).predict([sample_of([[0]])] * 5)
    assert list(map(len, batches)) == [2, 2, 1]


@pytest.mark.parametrize(
    ("nodes", "gpus", "expected"),
    [
        ([(96, 4)], 1, 8),
        ([(64, 8)], 1, 7),  # with 8 each, scoring's core would cost a GPU
        ([(96, 4), (9, 2)], 1, 4),
        ([(96, 4), (2, 1)], 2, 8),  # the small node takes no such worker anyway
        ([(9, 1)], 0.5, 4),
        ([(2, 4)], 1, 1),
        ([], 1, 1),
    ],
)
def test_a_ray_worker_gets_its_gpus_share_of_the_cores(nodes, gpus, expected):
    nodes = [{"CPU": float(cores), "GPU": float(held)} for cores, held in nodes]
    assert _with_cores_for_gpus(nodes, _Needs("predict", 1, gpus, 0, False), 1).cpus == expected


def test_the_gpus_are_counted_however_slurm_spells_them():
    spelt = {"(null)": 0, "mps:50": 0, "gpu": 1, "gpu:a100": 1, "gpu:2,tmp:9": 2}
    spelt["gpu:a100:4(S:0,1),gpu:1g.5gb:3(S:0),shard:16"] = 7
    assert {gres: _gpus_in(gres) for gres in spelt} == spelt
