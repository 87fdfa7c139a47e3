"""The BLAS threads, the imports, the collector and the allocator of a worker process.

Measured: without `mallopt`, a block of 1,000 × 784 takes 78 ms of CPU time instead of 55.
"""

import ctypes
import gc
import platform

from threadpoolctl import threadpool_limits

from elmstream.learning.trees.library import skip_optional_imports

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process(blas_threads: int) -> None:
    threadpool_limits(blas_threads)
    skip_optional_imports()
    # The default of 700 collects several times among the requests in flight: 8% of their time.
    gc.set_threshold(10_000)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed arrays for the next block, which saves its page faults. One arena bounds
        # what is kept. glibc reads its MALLOC_* variables only as a process starts.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
