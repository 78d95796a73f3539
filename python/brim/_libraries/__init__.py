"""The arrays of libraries other than NumPy. A module is imported only when its arrays appear."""
