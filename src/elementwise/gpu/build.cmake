brim_embed(brim_objects pass_source elementwise/gpu/kernel/pass.cu)
