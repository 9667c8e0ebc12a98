"""Executing one notebook through papermill, in a fresh kernel process.

In the calling process: `pool` picks a kernel as `choice` says, `processes` holds it, `client` drives
it, `outputs` bounds what it sends and `notebook` saves that. In other processes: `server` forks
kernels, `inside` is a kernel's life, and `prepare` fits a kernel to its run.
"""

from .choice import check_kernel, kernel_note
from .jobs import Ending, NotebookJob
from .pool import Kernels

__all__ = ["Ending", "Kernels", "NotebookJob", "check_kernel", "kernel_note"]
