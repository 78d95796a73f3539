function(embed_kernel symbol)
  list(TRANSFORM ARGN PREPEND contract/gpu/ OUTPUT_VARIABLE files)
  brim_embed(brim_objects ${symbol} ${files})
endfunction()

set(box_files output_parameters.h box_parameters.h ptx.cuh element.cuh box_index.cuh box_pipeline.cuh)
embed_kernel(plain_source output_parameters.h plain_parameters.h element.cuh plain.cu)
embed_kernel(box_lanes_source ${box_files} box_lanes.cu)
embed_kernel(box_mma_source ${box_files} box_fragments.cuh box_mma.cu)
