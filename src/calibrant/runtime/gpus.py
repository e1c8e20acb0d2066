"""Which GPUs work. The driver's count of them says nothing of whether they can run a kernel."""

import warnings
from functools import cache
from typing import NamedTuple

from calibrant.errors import shorten


class Gpus(NamedTuple):
    usable: tuple[int, ...]
    fault: str
    """Why one that the driver counts cannot be used. Empty if all can."""


def fault_of(index: int) -> str:
    """Why this process cannot run a kernel on that GPU now. Empty if it can."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):  # the error says it again
            torch.ones(1, device=f"cuda:{index}").add(1).item()
    except Exception as error:  # its kind depends on torch's build, and on the driver
        cause = shorten(str(error).strip().partition("\n")[0], 200).rstrip(".")
        return f"GPU {index} cannot run a kernel ({cause})"
    return ""


@cache
def gpus() -> Gpus:
    """As this process first found them."""
    import torch

    faults = [fault_of(index) for index in range(torch.cuda.device_count())]
    usable = tuple(index for index, fault in enumerate(faults) if not fault)
    return Gpus(usable, next(filter(None, faults), ""))
