"""Dask workers: one for each GPU, pinned to it, or else one for each core."""

import asyncio
import logging
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack

from calibrant.runtime import gpus as local
from calibrant.runtime.children import LOOPBACK


def gpu_names() -> list[str]:
    """Those that work, as CUDA_VISIBLE_DEVICES must spell them, given what it already holds."""
    import torch

    if not (count := torch.cuda.device_count()):
        return []
    with ProcessPoolExecutor(1) as pool:  # whoever tries a GPU holds some of its memory for good
        usable, fault = pool.submit(local.gpus).result()
    if fault:
        print(f"{fault}, so it gets no worker.", file=sys.stderr, flush=True)
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = listed.split(",") if listed else list(map(str, range(count)))
    return [names[index] for index in usable]


def pinning(gpus: list[str], cpus: int) -> list[tuple[dict[str, str], dict[str, int]]]:
    """Each worker's environment and Dask resources. Dask itself pins nothing."""
    on_gpus = [({"CUDA_VISIBLE_DEVICES": name}, {"GPU": 1}) for name in gpus]
    return on_gpus or [({"CUDA_VISIBLE_DEVICES": ""}, {})] * cpus


def serve(address: str, host: str, port: str, cpus: str) -> None:
    """Join the scheduler at `address`, or start one if that is empty."""
    import dask
    from distributed import Nanny, Scheduler

    from calibrant.numerics.arrays import cores

    async def main() -> None:
        gpus = gpu_names()
        workers = pinning(gpus, int(cpus) or cores())
        async with AsyncExitStack() as stack:
            target, scratch = address, stack.enter_context(tempfile.TemporaryDirectory())
            if not target:
                scheduler = Scheduler(
                    host=host, port=int(port), dashboard=False, dashboard_address=f"{LOOPBACK}:0"
                )
                target = (await stack.enter_async_context(scheduler)).address
            # A nanny restarts its worker if it dies. A memory limit would pause it for ever.
            nannies = [
                Nanny(
                    target,
                    host=host,
                    nthreads=1,
                    env=env,
                    resources=resources,
                    memory_limit=0,
                    local_directory=scratch,
                    dashboard=False,
                    dashboard_address=f"{LOOPBACK}:0",
                    death_timeout=30,
                )
                for env, resources in workers
            ]
            await asyncio.gather(*map(stack.enter_async_context, nannies))
            kind = "GPU" if gpus else "CPU"
            print(
                f"{len(nannies)} {kind} worker(s) ready. Use them with --scheduler {target}",
                file=sys.stderr,
                flush=True,
            )
            await asyncio.gather(*(nanny.finished() for nanny in nannies))

    logging.getLogger("distributed").setLevel(logging.WARNING)
    try:
        with dask.config.set({"logging.distributed": "warning"}):
            asyncio.run(main())
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"Cannot start workers for {address or host}: {error.__cause__ or error}")
