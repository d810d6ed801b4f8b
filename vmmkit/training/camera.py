"""What light, a sensor and a codec do to a clean scene."""

from fractions import Fraction

import torch
import torch.nn.functional as F
from torch import Tensor

from vmmkit.layers import block_basis
from vmmkit.plugin import Scenes
from vmmkit.training.dice import Dice
from vmmkit.video.write import through_h264


def film(clean: Tensor, dice: Dice, scenes: Scenes) -> tuple[Tensor, Tensor, Tensor]:
    """From clean frames A, B and the target: A and B as recorded, and the target in B's light."""
    # Real colour is shading times a tint, and some cameras have none.
    tint = torch.where(dice.chance(0.3), dice.uniform(0.35, 1, channels=3), 1)
    clean = clean * tint + (1 - tint.amax(1, keepdim=True)) * dice.uniform()
    colour = ~dice.chance(0.1)
    clean = torch.where(colour, clean, clean.mean(2, keepdim=True))
    # A change of light is kept, not magnified.
    shading = F.interpolate(torch.randn_like(clean[0, :, :1, :3, :3]), clean.shape[-2:], mode="bilinear")
    clean[1:] *= 1 + dice.chance(0.25) * 0.008 * (dice.normal() + shading * dice.uniform())

    strength = 0.3 / 255 * 18 ** dice.uniform()
    pair = clean[:2] + _noise(clean[:2], dice, colour) * strength
    # Scenes are drawn independently, so the first few and the last few are as good as any.
    blocky, h264 = (int((torch.rand(len(colour)) < share).sum()) for share in (scenes.blocky, scenes.h264))
    if blocky:
        pair[:, :blocky] = _blocky(pair[:, :blocky], Dice(pair.device, blocky, 1, 1, 1))
    for index in range(-h264, 0):
        pair[:, index] = _h264(clean[0, index], clean[1, index], strength[index].clamp(max=2 / 255))
    a, b = (pair * 255).round_().clamp_(0, 255) / 255
    return a, b, clean[2].clamp(0, 1)


def _noise(pair: Tensor, dice: Dice, colour: Tensor) -> Tensor:
    """Of about unit strength: white or blotchy, grey or coloured, and stronger in bright places."""
    frames, batch, _, height, width = pair.shape
    noise = torch.randn(frames, batch, 3, height, width, device=pair.device)
    blotchy = dice.chance(0.5)
    for scale, most in ((2, 1.0), (8, 0.3)):
        coarse = torch.randn(frames, batch, height // scale, width // scale, device=pair.device)
        grown = F.interpolate(coarse, (height, width), mode="bilinear")[:, :, None]
        noise.addcmul_(grown, blotchy * most * dice.uniform() ** 2)
    return noise[:, :, :1].lerp(noise, colour * dice.uniform(0, 1.5).clamp(max=1)) * (0.5 + pair).sqrt_()


def _blocky(pair: Tensor, dice: Dice) -> Tensor:
    """A is a key frame, and B is one too or is predicted from A."""
    basis, step = block_basis().to(pair.device, non_blocking=True), 2 * 7 ** dice.uniform() / 255

    def quantised(x: Tensor) -> Tensor:
        return x.sign() * (x.abs() / step + 0.35).floor() * step

    a, b = F.pixel_unshuffle(pair - 0.5, 8).movedim(2, -1) @ basis.T
    a = quantised(a)
    predicted = a * dice.chance(0.6)
    return F.pixel_shuffle((torch.stack([a, predicted + quantised(b - predicted)]) @ basis).movedim(-1, 2), 8) + 0.5


def _h264(a: Tensor, b: Tensor, noise: Tensor) -> Tensor:
    """The ends of a short video that fades from A to B, which is motion while that is small."""
    count, crf = int(torch.randint(2, 9, ())), int(torch.randint(12, 25, ()))
    frames = a.lerp(b, torch.linspace(0, 1, count, device=a.device).view(-1, 1, 1, 1))
    frames = (frames + noise * torch.randn_like(frames)).clamp(0, 1)
    video = frames.permute(0, 2, 3, 1).cpu().numpy()
    if torch.rand(()) < 0.35:  # frames that are far apart share none of their artefacts
        return torch.cat([through_h264(end, Fraction(30), crf) for end in (video[:1], video[-1:])]).to(a.device)
    return through_h264(video, Fraction(30), crf)[[0, -1]].to(a.device)
