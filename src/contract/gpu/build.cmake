brim_embed(brim_objects plain_source contract/gpu/plain/kernel/plain.cu)
brim_embed(brim_objects box_elementwise_source contract/gpu/box/kernel/elementwise.cu)
brim_embed(brim_objects box_mma_source contract/gpu/box/kernel/mma.cu)
brim_embed(brim_objects gett_source contract/gpu/gett/kernel/gett.cu)
