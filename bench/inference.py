"""The workloads of inference.lua."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import networks
import torch
from modes import Mode, Work, replayed
from torch import Tensor, nn

NETWORKS = {
    "upconv_7": networks.upconv_7,
    "upcunet": networks.upcunet,
    "vgg_7": networks.vgg_7,
    "resnet_64": networks.resnet50,
    "resnet_1": networks.resnet50,
    "style": networks.style,
}


@dataclass(frozen=True)
class Forward:
    model: nn.Module
    x: Tensor

    def __call__(self) -> Tensor:
        with torch.no_grad():
            return self.model(self.x)

    def in_mode(self, mode: Mode) -> Work:
        if not mode.compiles:
            return self
        dtype = torch.float16 if mode.precision == "fp16" else torch.float32
        model, x = (part.to(dtype, memory_format=torch.channels_last) for part in (self.model, self.x))
        if mode.name == "compiled":
            return Forward(torch.compile(model, mode="reduce-overhead", dynamic=False), x)
        return replayed(torch.no_grad()(mode.compile(model, x)), x.device)


def forward(name: str) -> Callable[..., Forward]:
    return lambda x, *weights: Forward(networks.loaded(NETWORKS[name](), weights, x.device).eval(), x)


def start() -> Work:
    device = "cuda" if torch.cuda.is_initialized() else "cpu"
    command = [sys.executable, str(Path(__file__).with_name("start.py")), device]
    return lambda: torch.tensor(float(subprocess.check_output(command)))


WORKLOADS: dict[str, Callable[..., Work]] = {name: forward(name) for name in NETWORKS}
WORKLOADS["start"] = start
