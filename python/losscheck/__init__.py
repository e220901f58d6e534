"""Verifies CTC and RNN-T losses. The losses for training are in `losscheck.torch`."""

from losscheck_worker.contract import contract

from ._arrays import reference, save
from ._core import has_cuda
from ._core import version as __version__
from ._testing import assert_correct

__all__ = ["__version__", "assert_correct", "contract", "has_cuda", "reference", "save"]
