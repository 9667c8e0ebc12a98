"""Executing one notebook through papermill, in a fresh kernel process. Start reading at `pool`.

`fork_server`, `kernel_app`, `kernel_setup` and the second half of `process_guard` run in other processes.
"""

from .kernelspecs import choose_kernel
from .notebook_job import NotebookJob, NotebookOutcome
from .pool import Kernels

__all__ = ["Kernels", "NotebookJob", "NotebookOutcome", "choose_kernel"]
