"""Making runs on one machine: its kernels, its managed runtimes, and how a run ended."""
