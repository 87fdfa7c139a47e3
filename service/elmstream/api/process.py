"""Settings of a whole worker process that matter to its speed."""

import ctypes
import platform

from threadpoolctl import threadpool_limits

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process(blas_threads: int) -> None:
    threadpool_limits(blas_threads)
    if platform.libc_ver()[0] == "glibc":
        # By default, a large block's arrays go back to the system as they are freed, and the
        # next block spends a quarter of its time on page faults. One arena bounds what is kept.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
