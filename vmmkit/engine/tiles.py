"""Fits the work into a memory budget: first a smaller batch, then tiles."""

import math
from itertools import product
from typing import NamedTuple

import torch

from vmmkit.errors import VmmkitError
from vmmkit.model import Model

GIB = 2**30
MAX_BATCH = 16
CPU_BATCH_BYTES = GIB // 4  # a larger batch saves overhead, until a CPU waits for memory
BATCH_PIXELS = 9_000_000  # converted or filtered at once; also enough to keep a GPU busy
BUDGETS = {"cpu": GIB, "cuda": 2 * GIB, "mps": GIB}
Window = tuple[slice, slice]


class Tile(NamedTuple):
    seen: Window  # of the frame
    kept: Window  # of the frame
    inner: Window  # the kept part, within what was seen


class Plan(NamedTuple):
    batch: int  # a power of two
    tiles: list[Tile]


def plan(model: Model, height: int, width: int, device: torch.device, budget: float) -> Plan:
    room = budget / model.footprint
    enough = CPU_BATCH_BYTES / model.footprint if device.type == "cpu" else BATCH_PIXELS
    wanted = min(MAX_BATCH, min(room, enough) // (height * width))
    batch = 2 ** int(math.log2(max(1, wanted)))
    if height * width <= room or model.reach is None:
        return Plan(batch, _tiles([_spans(height, 1, 0, 1), _spans(width, 1, 0, 1)]))

    # Tiles start on multiples, so that windows and strides fall where they would without tiles.
    margin = round_up(model.reach, model.multiple)
    cuts = ([_spans(side, count, margin, model.multiple) for count in range(1, 33)] for side in (height, width))
    grids = [list(grid) for grid in product(*cuts)]
    fitting = [grid for grid in grids if math.prod(max(_lengths(axis)) for axis in grid) <= room]
    if not fitting:
        needed = min(math.prod(max(_lengths(axis)) for axis in grid) for grid in grids) * model.footprint
        raise VmmkitError(
            f"{width}×{height} frames need {needed / GIB:.2f} GiB with this model, even in tiles; "
            "raise --memory, or use --scale or --roi"
        )
    return Plan(1, _tiles(min(fitting, key=lambda grid: math.prod(sum(_lengths(axis)) for axis in grid))))


def round_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def _spans(side: int, count: int, margin: int, multiple: int) -> list[tuple[slice, slice, slice]]:
    step, spans = round_up(math.ceil(side / count), multiple), []
    for start in range(0, side, step):
        stop, low = min(start + step, side), max(0, start - margin)
        spans.append((slice(low, min(side, stop + margin)), slice(start, stop), slice(start - low, stop - low)))
    return spans


def _lengths(spans: list[tuple[slice, slice, slice]]) -> list[int]:
    return [seen.stop - seen.start for seen, _, _ in spans]


def _tiles(grid: list[list[tuple[slice, slice, slice]]]) -> list[Tile]:
    return [Tile(*zip(rows, columns)) for rows, columns in product(*grid)]
