"""`bness reproduce cdf`: the figures, tables and numbers of FERMILAB-TM-2515-E-PPD."""

from bness.studies.cdf.study import reproduce

__all__ = ["reproduce"]
