"""The benchmark's networks, as one would write them in PyTorch.

Parameters are registered in the order of networks.lua, and have the same layouts.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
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


def clip() -> nn.Module:
    return nn.Hardtanh(0, 1, inplace=True)


def upconv_7_unclipped() -> nn.Sequential:
    return nn.Sequential(*stack(3, 16, 32, 64, 128, 128, 256), nn.ConvTranspose2d(256, 3, 4, 2, 3, bias=False))


def upconv_7() -> nn.Module:
    return upconv_7_unclipped().append(clip())


def vgg_7() -> nn.Module:
    return nn.Sequential(*stack(3, 32, 32, 64, 64, 128, 128), nn.Conv2d(128, 3, 3), clip())


def upcunet() -> nn.Module:
    enlarge = unet(detour(64, 4, *gated_stack(64, 128, 64)), nn.ConvTranspose2d(64, 3, 4, 2, 3))
    deep = [*gated_stack(64, 64, 128), detour(128, 4, *gated_stack(128, 256, 128)), *gated_stack(128, 64, 64)]
    refine = Residual(20, *unet(detour(64, 16, *deep), nn.Conv2d(64, 3, 3)))
    return nn.Sequential(*enlarge, refine, clip())


def normalised(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, planes: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *normalised(inputs, planes, 1),
            nn.ReLU(inplace=True),
            *normalised(planes, planes, 3, stride),
            nn.ReLU(inplace=True),
            *normalised(planes, 4 * planes, 1),
        )
        self.shortcut = nn.Sequential(*([] if inputs == 4 * planes else normalised(inputs, 4 * planes, 1, stride)))

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.branch(x)
        return change.add_(self.shortcut(x)).relu_()


def resnet50() -> nn.Module:
    layers, inputs = [*normalised(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, 64 << stage, 2 if stage > 0 and block == 0 else 1))
            inputs = 256 << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


class Pix2pix(nn.Module):
    """The U-Net that halves a picture `depth` times."""

    def __init__(self, depth: int, planes: int) -> None:
        super().__init__()
        widths = [3, *(planes * min(1 << level, 8) for level in range(depth))]
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        for level, (outer, inner) in enumerate(pairwise(widths), 1):
            down = [nn.LeakyReLU(0.2, inplace=True)] if level > 1 else []
            down += [nn.Conv2d(outer, inner, 4, 2, 1)] + ([nn.BatchNorm2d(inner)] if 1 < level < depth else [])
            up = [nn.ReLU(inplace=True), nn.ConvTranspose2d(inner if level == depth else 2 * inner, outer, 4, 2, 1)]
            up += [nn.BatchNorm2d(outer)] if level > 1 else []
            up += [nn.Dropout(0.5)] if level > depth - 3 else []
            self.down.append(nn.Sequential(*down))
            self.up.insert(0, nn.Sequential(*up))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            x = down(x)
            skips.append(x)
        for level, up in enumerate(self.up):
            x = up(torch.cat([x, skips[-1 - level]], 1) if level else x)
        return x.tanh()


class Shortcut(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = super().forward(x)
        return change + x


def style() -> nn.Module:
    def reflected(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
        return [nn.ReflectionPad2d(size // 2), nn.Conv2d(inputs, outputs, size, stride)]

    def unit(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
        return [*reflected(inputs, outputs, size, stride), nn.InstanceNorm2d(outputs, affine=True)]

    def rectified(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
        return [*unit(inputs, outputs, size, stride), nn.ReLU(inplace=True)]

    layers = [*rectified(3, 32, 9), *rectified(32, 64, 3, 2), *rectified(64, 128, 3, 2)]
    layers += [Shortcut(*rectified(128, 128, 3), *unit(128, 128, 3)) for _ in range(5)]
    for planes in (128, 64):
        layers += [nn.Upsample(scale_factor=2), *rectified(planes, planes // 2, 3)]
    return nn.Sequential(*layers, *reflected(32, 3, 9))


def mlp() -> nn.Module:
    hidden = [(nn.Linear(inputs, 1024), nn.ReLU(inplace=True), nn.Dropout(0.5)) for inputs in (784, 1024)]
    return nn.Sequential(*hidden[0], *hidden[1], nn.Linear(1024, 10))


class Lstm(nn.Module):
    """cuDNN's. Takes time x batch x symbols, and gives log-probabilities of that shape."""

    def __init__(self, symbols: int, width: int, depth: int) -> None:
        super().__init__()
        self.lstm, self.decoder = nn.LSTM(symbols, width, depth), nn.Linear(width, symbols)

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        """In Torch7's order, where each bias follows its weight."""
        for from_input, from_state, input_bias, state_bias in self.lstm.all_weights:
            yield from (from_input, input_bias, from_state, state_bias)
        yield from self.decoder.parameters()

    def forward(self, sequence: Tensor) -> Tensor:
        scores: Tensor = self.decoder(self.lstm(sequence)[0])
        return scores.log_softmax(2)


class UnrolledLstm(nn.Module):
    """Unrolled from Linear layers. Takes time x batch x symbols, and gives a list of log-probabilities."""

    def __init__(self, symbols: int, width: int, depth: int) -> None:
        super().__init__()
        self.width = width
        self.cells = nn.ModuleList(
            nn.ModuleList([nn.Linear(width if level else symbols, 4 * width), nn.Linear(width, 4 * width)])
            for level in range(depth)
        )
        self.decoder = nn.Linear(width, symbols)

    def forward(self, sequence: Tensor) -> list[Tensor]:
        blank = sequence.new_zeros(sequence.shape[1], self.width)
        states, predictions = [(blank, blank)] * len(self.cells), []
        for x in sequence:
            for level, (from_input, from_state) in enumerate(self.cells):
                memory, hidden = states[level]
                write, keep, candidate, read = (from_input(x) + from_state(hidden)).chunk(4, 1)
                memory = keep.sigmoid() * memory + write.sigmoid() * candidate.tanh()
                x = read.sigmoid() * memory.tanh()
                states[level] = memory, x
            predictions.append(self.decoder(x).log_softmax(1))
        return predictions


def loaded(model: nn.Module, weights: Sequence[Tensor], device: torch.device) -> nn.Module:
    """The model on that device, with copies of these weights."""
    for parameter, values in zip(model.parameters(), weights, strict=True):
        parameter.data.copy_(values.view_as(parameter))
    return model.to(device)
