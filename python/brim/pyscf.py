"""Puts PySCF's contractions on Brim."""

from brim._pyscf import disable, enable

__all__ = ["disable", "enable"]
