"""Stand-ins for CUDA's graphs and streams, which record and replay a step on the CPU."""

from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from calibrant.study.training import graphs

FORBIDDEN = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.nondeterministic_seeded,
}


def launches_nothing(operation):
    is_alias = operation.is_view or torch.Tag.inplace_view in operation.tags
    return is_alias or operation is torch.ops.aten._unsafe_view.default


class Counter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if not launches_nothing(operation):
            self.operations.append(operation)
        return operation(*args, **(kwargs or {}))


class Graph(TorchDispatchMode):
    """As on a GPU, capturing changes nothing, and a replay runs no Python of the step's."""

    replays = 0

    def __init__(self):
        super().__init__()
        self._calls, self._overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if FORBIDDEN & set(operation.tags):
            raise RuntimeError(f"{operation} is not permitted while capturing")
        if launches_nothing(operation):
            return operation(*args, **(kwargs or {}))
        given = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}))
        for argument, value in zip(operation._schema.arguments, given[0], strict=False):
            # Batch norm updates its running statistics, though its schema does not say so.
            is_statistic = argument.name.startswith("running_")
            if is_statistic or (argument.alias_info and argument.alias_info.is_write):
                self._overwritten += [
                    (tensor, tensor.clone()) for tensor in tree_leaves(value) if tensor is not None
                ]
        found = operation(*args, **(kwargs or {}))
        self._calls.append(
            (operation, given, tree_map_only(torch.Tensor, torch.Tensor.detach, found))
        )
        return found

    @contextmanager
    def capture(self, **options):
        with self:
            yield
        with torch.inference_mode():
            for tensor, before in reversed(self._overwritten):
                tensor.copy_(before)

    @torch.inference_mode()
    def replay(self):
        Graph.replays += 1
        for operation, (args, kwargs), buffers in self._calls:
            found = tree_leaves(operation(*args, **kwargs))
            for buffer, value in zip(tree_leaves(buffers), found, strict=True):
                if isinstance(buffer, torch.Tensor) and value is not None:
                    buffer.copy_(value)


class Stream:
    def wait_stream(self, other):
        pass

    def synchronize(self):
        pass


def replay_on_the_cpu(monkeypatch):
    monkeypatch.setattr(graphs, "can_replay", lambda device: True)
    monkeypatch.setattr(Graph, "replays", 0)
    for name, stand_in in {
        "CUDAGraph": Graph,
        "graph": Graph.capture,
        "Stream": Stream,
        "current_stream": Stream,
        "stream": nullcontext,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
