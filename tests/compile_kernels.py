"""Compiles each Triton kernel for an H100, which needs no GPU, and prints whether it fits on the chip."""

from types import SimpleNamespace

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from vmmkit.tuning import target, tune
from vmmkit.weights.resolve import trained_model

SHARED_BYTES = 227 * 1024
compiled = {}


def compile_only(kernel, grid):
    def launch(*arguments, **options):
        result = kernel.run(*arguments, grid=grid, warmup=True, **options)
        compiled[result.hash] = result

    return launch


hopper = GPUTarget("cuda", 90, 32)
driver.set_active(SimpleNamespace(get_current_target=lambda: hopper, get_current_device=int, get_current_stream=int))
JITFunction.__getitem__, target.kernels_run_on = compile_only, lambda _: True
for arch in ("lbvmm", "stbvmm"):
    model = tune(trained_model(arch, None)[0], torch.device("cpu"), "tuned", torch.float16)
    model(*torch.zeros(2, 1, 3, 64, 64), torch.ones(1, 1, 1, 1))
for result in compiled.values():
    print("ok" if result.metadata.shared <= SHARED_BYTES else result.name)
