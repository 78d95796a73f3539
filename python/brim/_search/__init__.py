"""The search for an order, and what lends Brim to opt_einsum, cotengra and quimb."""
