"""Programs: many statements in index notation, planned and run as a whole."""

from brim._program.public import Program, program

__all__ = ["Program", "program"]
