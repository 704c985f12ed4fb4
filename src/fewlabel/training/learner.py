"""A network, its method, its optimizer and its weight average: everything that one step changes."""

import copy
import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from fewlabel.common.config import Training
from fewlabel.device import Hardware, processes
from fewlabel.methods import Method
from fewlabel.methods.interface import Batch, Step
from fewlabel.models.network import Network
from fewlabel.training.capture import CapturedStep


def learning_rate_factor(schedule: str, progress: float) -> float:
    if schedule == "cosine":
        return math.cos(7 * math.pi * progress / 16)
    return 1 - progress


class Learner(nn.Module):
    def __init__(self, network: Network, method: Method, settings: Training, hardware: Hardware) -> None:
        super().__init__()
        self.settings, self.hardware = settings, hardware
        self.network, self.method = network, method
        self.average = copy.deepcopy(network).requires_grad_(False).eval()
        hardware.place(self)
        for module in network.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = 1 - settings.batchnorm_momentum

        # The average looks back over a hundredth of the run, up to the papers' 1,000 steps.
        scaled = 1 - 1 / min(max(method.task.steps / 100, 2), 1000)
        self.weight_momentum = scaled if settings.weight_momentum is None else settings.weight_momentum
        self._weights: tuple[list[Tensor], list[Tensor]] = list(self.average.parameters()), list(network.parameters())
        self._statistics = _statistics(self.average), _statistics(network)
        # A captured step reads these two from the device.
        self._progress = torch.zeros((), device=hardware.device)
        self._rate = torch.zeros((), device=hardware.device)
        self.optimizer = _optimizer([*network.parameters(), *method.parameters()], self._rate, settings)
        self._captured = CapturedStep(self._update, hardware.device) if settings.cuda_graph else None
        if settings.compile:
            network.compile(dynamic=False)

    @property
    def capture_fault(self) -> str | None:
        return self._captured.fault if self._captured else None

    def step(self, batch: Batch, progress: float) -> Step:
        """One update, with this share of the run done."""
        factor = learning_rate_factor(self.settings.schedule, self.method.schedule_progress(progress))
        self._rate.fill_(self.settings.learning_rate * factor)
        self._progress.fill_(progress)
        if self.settings.compile and not batch.views:  # A warm-up is over too soon to repay compiling.
            with torch.compiler.set_stance("force_eager"):
                return (self._captured or self._update)(batch)
        return (self._captured or self._update)(batch)

    def _update(self, batch: Batch) -> Step:
        with self.hardware.autocast():
            result = self.method(self.network, replace(batch, progress=self._progress, teacher=self.average))
        self.optimizer.zero_grad()
        result.loss.backward()
        if processes.size() > 1:
            gradients = [weight.grad for weight in self.parameters() if weight.grad is not None]
            processes.average([*gradients, *self._statistics[1]])
        self.optimizer.step()
        self._update_average()
        return replace(result, losses={name: loss.detach() for name, loss in result.losses.items()})

    def restart(self, network: Network) -> None:
        """Go on from the weights of `network`, with no memory of earlier steps."""
        for mine in (self.network, self.average):
            mine.load_state_dict(network.state_dict())
        self.optimizer.state.clear()
        if self._captured:
            self._captured.forget()

    def optimizer_state(self) -> dict[str, Tensor]:
        states = ((name, self.optimizer.state.get(weight, {})) for name, weight in self.named_parameters())
        return {f"{key}/{name}": value for name, state in states for key, value in state.items()}

    def load_optimizer_state(self, state: dict[str, Tensor]) -> None:
        for entry, value in state.items():
            key, name = entry.split("/", 1)
            weight = self.get_parameter(name)
            # A fused optimizer needs its state laid out in memory as the weight is.
            placed = value.to(weight.device) if key == "step" else torch.empty_like(weight).copy_(value)
            self.optimizer.state[weight][key] = placed

    @torch.no_grad()
    def _update_average(self) -> None:
        rate = 1 - self.weight_momentum
        torch._foreach_lerp_(*self._weights, rate)
        if self._statistics[0]:
            torch._foreach_lerp_(*self._statistics, rate if self.settings.average_batchnorm else 1.0)


def _statistics(network: nn.Module) -> list[Tensor]:
    return [buffer for name, buffer in network.named_buffers() if name.endswith(("running_mean", "running_var"))]


def _optimizer(parameters: list[nn.Parameter], rate: Tensor, settings: Training) -> torch.optim.Optimizer:
    """Biases and BatchNorm's scales and shifts are exempt from weight decay."""
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(groups, rate, fused=True, capturable=bool(settings.cuda_graph))
    return torch.optim.SGD(groups, rate, momentum=0.9, nesterov=True, fused=True)
