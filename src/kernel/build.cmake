brim_embed(brim_objects kernel_prelude kernel/prelude.cuh kernel/signature.cuh)
