"""The workloads of training.lua: each is a function of the input, the target and the weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import networks
import torch
from modes import Mode, replayed
from torch import Tensor, nn, optim
from torch.nn.functional import cross_entropy, l1_loss, mse_loss, nll_loss

# The options that make each optimiser fastest in a CUDA graph. RMSprop has no fused form.
FASTEST = {
    optim.SGD: {"fused": True},
    optim.Adam: {"fused": True, "capturable": True},
    optim.RMSprop: {"foreach": True, "capturable": True},
}

# Torch7 adds its 1e-8 before the correction for bias.
adam = partial(optim.Adam, eps=1e-8 / (1 - 0.999) ** 0.5)


@dataclass(frozen=True)
class Training:
    model: nn.Module
    x: Tensor
    criterion: Callable[[Any], Tensor]
    optimiser: partial[optim.Optimizer]

    def loss(self, x: Tensor) -> Tensor:
        return self.criterion(self.model(x))

    def in_mode(self, mode: Mode) -> Callable[[], float]:
        """A call takes one step, and fetches the loss as a Torch7 criterion does."""
        forward: Callable[[], Tensor] = partial(self.loss, self.x)
        options = {}
        if mode.compiles:
            self.model.to(memory_format=torch.channels_last)
            forward = mode.compile(self.loss, self.x)
            options = FASTEST[self.optimiser.func] if self.x.is_cuda else {}
        optimiser = self.optimiser(self.model.parameters(), **options)

        def step() -> Tensor:
            optimiser.zero_grad()
            loss = forward()
            loss.backward()
            optimiser.step()
            return loss.detach()

        work = replayed(step, self.x.device) if mode.compiles else step
        return lambda: float(work().item())

    def output(self) -> Tensor:
        """For a sequence, the last."""
        with torch.no_grad():
            output = self.model(self.x)
        return output[-1] if self.x.dim() == 3 else output

    def results(self) -> list[Tensor]:
        """The first output, its gradients, and how one update changes the output, with no dropout."""
        for layer in self.model.modules():
            if isinstance(layer, nn.Dropout):
                layer.eval()
        output = self.output()
        gradients = torch.autograd.grad(self.loss(self.x), list(self.model.parameters()))
        self.in_mode(Mode("eager", "fp32"))()
        return [output, torch.cat([part.flatten() for part in gradients]), self.output() - output]


def upconv_7(x: Tensor, target: Tensor, *weights: Tensor) -> Training:
    model = networks.loaded(networks.upconv_7_unclipped(), weights, x.device)
    return Training(model, x, lambda output: mse_loss(output, target), partial(adam, lr=2.5e-4))


def resnet50(x: Tensor, target: Tensor, *weights: Tensor) -> Training:
    model, classes = networks.loaded(networks.resnet50(), weights, x.device), target.long() - 1
    sgd = partial(optim.SGD, lr=0.01, momentum=0.9, nesterov=True, weight_decay=1e-4)
    return Training(model, x, lambda output: cross_entropy(output, classes), sgd)


def pix2pix(x: Tensor, target: Tensor, *weights: Tensor) -> Training:
    model = networks.loaded(networks.Pix2pix(x.shape[2].bit_length() - 1, len(weights[0])), weights, x.device)
    return Training(model, x, lambda output: l1_loss(output, target), partial(adam, lr=2e-4, betas=(0.5, 0.999)))


def mlp(x: Tensor, target: Tensor, *weights: Tensor) -> Training:
    model, classes = networks.loaded(networks.mlp(), weights, x.device), target.long() - 1
    return Training(model, x, lambda output: cross_entropy(output, classes), partial(adam, lr=1e-3))


rmsprop = partial(optim.RMSprop, lr=2e-3, alpha=0.95)


def lstm(x: Tensor, target: Tensor, *weights: Tensor) -> Training:
    model, classes = networks.loaded(networks.Lstm(x.shape[2], 128, 2), weights, x.device), target.long().flatten() - 1
    return Training(model, x, lambda output: nll_loss(output.flatten(0, 1), classes) * len(output), rmsprop)


def unrolled_lstm(x: Tensor, target: Tensor, *weights: Tensor) -> Training:
    model, classes = networks.loaded(networks.UnrolledLstm(x.shape[2], 128, 2), weights, x.device), target.long() - 1
    return Training(model, x, lambda outputs: torch.stack(list(map(nll_loss, outputs, classes))).sum(), rmsprop)


WORKLOADS: dict[str, Callable[..., Training]] = {
    "train_upconv": upconv_7,
    "train_resnet": resnet50,
    "train_pix2pix": pix2pix,
    "train_mlp": mlp,
    "train_lstm": lstm,
    "train_unrolled": unrolled_lstm,
}
