function(embed_kernel symbol)
  list(TRANSFORM ARGN PREPEND contract/gpu/ OUTPUT_VARIABLE files)
  brim_embed(brim_objects ${symbol} ${files})
endfunction()

set(block_files output_parameters.h kernel_parameters.h ptx.cuh element.cuh block.cuh ring.cuh)
set(box_files ${block_files} box_parameters.h box_fixed.cuh box_index.cuh box_pipeline.cuh)
embed_kernel(plain_source output_parameters.h plain_parameters.h element.cuh plain.cu)
embed_kernel(box_lanes_source ${box_files} box_lanes.cu)
embed_kernel(box_mma_source ${box_files} widened.cuh box_fragments.cuh box_mma.cu)
embed_kernel(gather_source ${block_files} gather_parameters.h widened.cuh gather_index.cuh
             gather_copy.cuh gather.cu)
