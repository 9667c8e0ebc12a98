"""Executing one notebook through papermill, in a fresh kernel process. Start reading at `pool`.

`fork_server`, `kernel_app`, `kernel_setup` and the second half of `guard` run in other processes.
"""

from .kernelspecs import check_kernel, kernel_note
from .notebook_job import Ending, NotebookJob
from .pool import Kernels

__all__ = ["Ending", "Kernels", "NotebookJob", "check_kernel", "kernel_note"]
