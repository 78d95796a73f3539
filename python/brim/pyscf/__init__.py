"""Puts PySCF's contractions on Brim."""

from brim.pyscf._redirect import disable, enable

__all__ = ["disable", "enable"]
