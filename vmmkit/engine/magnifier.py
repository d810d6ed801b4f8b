"""A trained model, tuned for one device."""

import hashlib
from functools import cached_property

import torch

from vmmkit.errors import VmmkitError
from vmmkit.files import PathLike
from vmmkit.model import Model
from vmmkit.settings import BACKENDS, Backend
from vmmkit.tuning import tune
from vmmkit.tuning.memory import reuse_freed_memory
from vmmkit.tuning.target import pick_backend, pick_device
from vmmkit.weights import Checkpoint
from vmmkit.weights.resolve import trained_model

SIGNIFICANT_BITS = {torch.bfloat16: 8, torch.float16: 11}


class Magnifier:
    """Make one with `vmmkit.load`, and pass it as `arch` to spare later calls the loading."""

    def __init__(self, model: Model, checkpoint: Checkpoint, device: torch.device, backend: Backend) -> None:
        if backend not in BACKENDS:
            raise VmmkitError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
        self.checkpoint, self.device, self.backend = checkpoint, device, pick_backend(device, backend)
        self.parameter_count = sum(parameter.numel() for parameter in model.parameters())
        self.model = tune(model, device, self.backend)
        if device.type == "cpu":
            reuse_freed_memory()

    @cached_property
    def identity(self) -> str:
        """A hash of the layout and the weights."""
        digest = hashlib.sha256(self.model.layout.model_dump_json().encode())
        for _, tensor in sorted(self.checkpoint.tensors.items()):
            digest.update(tensor.detach().flatten().contiguous().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def model_for(self, bits: int) -> Model:
        """The model for samples of this depth. Data keeps its precision; floats (0) count as float16 does."""
        enough = all(SIGNIFICANT_BITS.get(dtype, 24) >= (bits or 11) for dtype in self.model.precisions.values())
        return self.model if enough else self.float32_model

    @cached_property
    def float32_model(self) -> Model:
        """For deep samples, and for input that overflows a reduced precision."""
        if set(self.model.precisions.values()) == {torch.float32}:
            return self.model
        return tune(self.checkpoint.build(), self.device, self.backend, torch.float32)


def load(
    arch: str | None = None,
    *,
    weights: PathLike | None = None,
    device: str = "auto",
    backend: Backend = "tuned",
    encoder: str | None = None,
    manipulator: str | None = None,
    decoder: str | None = None,
) -> Magnifier:
    """Load an architecture. A weight file describes itself, so with one `arch` is optional."""
    where = pick_device(str(device))
    model, checkpoint = trained_model(arch, weights, encoder=encoder, manipulator=manipulator, decoder=decoder)
    return Magnifier(model, checkpoint, where, backend)
