"""upconv_7 and upcunet as one would write them in PyTorch.

Parameters are registered in the order of networks.lua, and have the same layouts.
"""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn


def leaky() -> nn.Module:
    return nn.LeakyReLU(0.1, inplace=True)


def stack(*planes: int) -> list[nn.Module]:
    """3x3 convolutions from each number of planes to the next."""
    return [layer for a, b in pairwise(planes) for layer in (nn.Conv2d(a, b, 3), leaky())]


class Gate(nn.Module):
    """Squeeze and excitation."""

    def __init__(self, planes: int) -> None:
        super().__init__()
        self.excite = nn.Sequential(
            nn.Conv2d(planes, planes // 8, 1), nn.ReLU(inplace=True), nn.Conv2d(planes // 8, planes, 1), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        gate: Tensor = self.excite(x.mean((2, 3), keepdim=True))
        return x * gate


class Residual(nn.Sequential):
    """Adds the result of its layers to what is left of the input without `border`."""

    def __init__(self, border: int, *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.inside = slice(border, -border)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = super().forward(x)
        return change + x[:, :, self.inside, self.inside]


def gated_stack(*planes: int) -> list[nn.Module]:
    return [*stack(*planes), Gate(planes[-1])]


def detour(planes: int, border: int, *inner: nn.Module) -> nn.Module:
    """Runs `inner` at half the resolution."""
    shrink, enlarge = nn.Conv2d(planes, planes, 2, 2), nn.ConvTranspose2d(planes, planes, 2, 2)
    return Residual(border, shrink, leaky(), *inner, enlarge, leaky())


def unet(middle: nn.Module, last: nn.Module) -> list[nn.Module]:
    return [*stack(3, 32, 64), middle, *stack(64, 64), last]


def upconv_7() -> nn.Module:
    enlarge = nn.ConvTranspose2d(256, 3, 4, 2, 3, bias=False)
    return nn.Sequential(*stack(3, 16, 32, 64, 128, 128, 256), enlarge, nn.Hardtanh(0, 1, inplace=True))


def upcunet() -> nn.Module:
    enlarge = unet(detour(64, 4, *gated_stack(64, 128, 64)), nn.ConvTranspose2d(64, 3, 4, 2, 3))
    deep = [*gated_stack(64, 64, 128), detour(128, 4, *gated_stack(128, 256, 128)), *gated_stack(128, 64, 64)]
    refine = Residual(20, *unet(detour(64, 16, *deep), nn.Conv2d(64, 3, 3)))
    return nn.Sequential(*enlarge, refine, nn.Hardtanh(0, 1, inplace=True))


NETWORKS: dict[str, Callable[[], nn.Module]] = {"upconv_7": upconv_7, "upcunet": upcunet}
