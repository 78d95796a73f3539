brim_embed(brim_objects chain_source chain/gpu/kernel/chain.cuh)
