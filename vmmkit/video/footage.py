"""The chosen frames of a clip, in batches, with the times at which they were taken."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from vmmkit.errors import VmmkitError
from vmmkit.settings import Box, Selection
from vmmkit.threads import read_ahead
from vmmkit.video.clip import Clip, Frame

BAND_CYCLES = 2  # of its lowest frequency, that a clip must hold


class Batch(NamedTuple):
    planes: list[np.ndarray]  # as stored
    pts: np.ndarray


class Footage:
    """Frame numbers count from the start of the selection."""

    def __init__(self, clip: Clip, selection: Selection) -> None:
        self.clip, self.whole = clip, Box(0, 0, clip.width, clip.height)
        self.start, self.stop = selection.frames or (0, None)
        if selection.time:
            self.start, self.stop = _frame_range(clip, *selection.time)
        self.count = len(range(clip.count)[self.start : self.stop])
        opening = list(clip.read(self.start, self.start + 2)) if self.count > 1 else []
        if len(opening) < 2:
            chosen = "the range holds fewer" if self.start or self.stop else f"{clip.name} has only one"
            raise VmmkitError(f"motion needs two frames, and {chosen} (frames in all: {max(clip.count, 1)})")
        self.first = opening[0]
        self.origin = self.first.pts if self.start else clip.origin
        self.speed = float(clip.rate) / selection.fps if selection.fps else clip.speed

    @property
    def fps(self) -> float:
        """The mean rate of capture."""
        if self.speed is None:
            raise VmmkitError(f"{self.clip.name} does not say how fast it was filmed; give --fps")
        return (self.clip.mean_rate or float(self.clip.rate)) / self.speed

    def check_bands(self, bands: Iterable[tuple[float, float]], endless: bool = False) -> None:
        fps = self.fps
        for low, high in bands:
            name, needed, lasts = f"the band {low:g}-{high:g} Hz", BAND_CYCLES / low, self.count / fps
            if high > fps / 2 * (1 + 1e-9):
                raise VmmkitError(
                    f"{name} is past the Nyquist limit of {fps / 2:g} Hz: it needs {2 * high:g} fps, "
                    f"not {fps:g}; if the clip was filmed faster than it plays, give --fps"
                )
            if lasts < needed and not endless:
                raise VmmkitError(f"{name} needs a clip of {needed:.3g} s, and this one lasts {lasts:.3g} s")

    def still_region(self, stabilize: bool | Box) -> Box | None:
        if not stabilize:
            return None
        return self.whole if stabilize is True else stabilize.check(self.clip.width, self.clip.height)

    def seconds(self, pts: np.ndarray) -> np.ndarray:
        """Real time since the first frame."""
        tick, rate = float(self.clip.time_base), float(self.clip.rate)
        played = (pts - self.first.pts) * tick
        # Matroska rounds to milliseconds, which would be jitter at high rates.
        steady = np.round(played * rate) / rate
        return np.where(abs(steady - played) < tick, steady, played) * (self.speed or 1.0)

    def batches(self, size: int, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        end = self.stop if stop is None else min(self.start + stop, self.stop or self.start + stop)
        frames = self.clip.read(self.start + start, end)
        return read_ahead(stacked(group) for group in iter(lambda: list(islice(frames, size)), []))


def stacked(frames: list[Frame]) -> Batch:
    planes = [np.stack(same) for same in zip(*(frame.planes for frame in frames))]
    return Batch(planes, np.array([frame.pts for frame in frames]))


def _frame_range(clip: Clip, start: float, stop: float | None) -> tuple[int, int | None]:
    """The frames that a player shows between two times."""
    first = None
    stamps = (frame.pts for frame in clip.read(0, None)) if clip.stamps is None else map(int, clip.stamps)
    for index, pts in enumerate(stamps):
        played = float((pts - clip.origin) * clip.time_base)
        if first is None and played >= start:
            first = index
        if first is not None and (stop is None or played >= stop):
            return first, None if stop is None else index
    return clip.count if first is None else first, None
