brim_embed(brim_objects kernel_prelude kernel/source/prelude.cuh kernel/source/signature.cuh)
brim_embed(brim_objects copies_source kernel/copies/copies.cu)
