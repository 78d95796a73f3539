"""Buffers, scopes, kernels, threads and statistics: the runtime apart from contraction."""
