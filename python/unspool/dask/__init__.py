"""Fleets of recordings on Dask. This needs the extra `unspool[dask]`.

Work goes to the current `distributed.Client`, or with none to Dask's local scheduler.
"""

try:
    from unspool.dask._merge import Merged, merge
    from unspool.dask._read import read
except ModuleNotFoundError as error:
    error.add_note('unspool.dask needs Dask: pip install "unspool[dask]"')
    raise

__all__ = ["Merged", "merge", "read"]
