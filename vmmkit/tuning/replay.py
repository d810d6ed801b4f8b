"""CUDA graphs, for code that takes longer to launch than to run."""

from collections.abc import Callable
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map


class Replayed:
    """Records a function of CUDA tensors once their shapes repeat, and from then on launches it whole.

    The function may not wait for the GPU, nor use a tensor that could be freed, such as one in a bounded cache.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.lock = function, Lock()
        self.latest: object = None
        self.recorded: object = None

    @torch.inference_mode()
    def __call__(self, *arguments: Any) -> Any:
        shapes = [(x.shape, x.dtype) for x in tree_leaves(arguments)]
        with self.lock:
            repeated, self.latest = shapes == self.latest, shapes
            if shapes != self.recorded:
                if not repeated:
                    return self.function(*arguments)
                self._record(arguments)
                self.recorded = shapes
            tree_map(Tensor.copy_, self.inputs, arguments)
            self.graph.replay()
            return tree_map(Tensor.clone, self.outputs)

    def _record(self, arguments: Any) -> None:
        self.recorded = self.outputs = None
        self.inputs, self.graph = tree_map(Tensor.clone, arguments), torch.cuda.CUDAGraph()
        # The default stream for recording belongs to whichever GPU recorded first.
        with torch.cuda.graph(self.graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
            self.outputs = self.function(*self.inputs)
