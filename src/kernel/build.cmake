brim_embed(brim_objects kernel_prelude kernel/source/prelude.cuh kernel/source/signature.cuh)
