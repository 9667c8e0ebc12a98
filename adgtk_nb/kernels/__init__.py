"""Executing one notebook through papermill, in a fresh kernel process. Start reading at `pool`.

`fork_server`, `kernel_app`, `kernel_setup` and the second half of `guard` run in other processes.
"""

from .kernelspecs import check_kernel, missing_kernel_warning
from .notebook_job import NotebookJob, NotebookOutcome
from .pool import Kernels

__all__ = ["Kernels", "NotebookJob", "NotebookOutcome", "check_kernel", "missing_kernel_warning"]
