"""The compiled inner loops of scoring and of EM. Only this package imports Numba.

scorer, e_step          the two entry points; `missing` takes the rows that have missing cells
scoring, sharing        the kernels for complete rows: class scores, and the E-step
scattered               the same two, where each row has its own missing cells
tiles, whitening, summing, conditioning     their inner loops
packing, pieces, threads                    what the kernels read, and who runs them on which rows
vectors, elementary, primitives, compiling  explicit SIMD in Numba
"""

from gmmnet.kernels.e_step import expectation
from gmmnet.kernels.moments import Moments
from gmmnet.kernels.scorer import Scorer

__all__ = ["Moments", "Scorer", "expectation"]
