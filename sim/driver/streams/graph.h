/* Graphs: captured work in lanes, one for each stream that took part. Lane 0 began the capture. */
#ifndef BRIM_SIM_DRIVER_STREAMS_GRAPH_H
#define BRIM_SIM_DRIVER_STREAMS_GRAPH_H

#include "driver/streams/queue.h"

typedef struct graph graph;

/* NULL if the host is out of memory. */
graph *graph_create(CUgraph *handle);
void graph_destroy(graph *destroyed, CUgraph handle);

/* While it is being captured, a graph can only be given user objects. */
void graph_end_capture(graph *captured);

CUresult graph_add_lane(graph *growing, device *gpu, size_t *lane);

/* In a graph, a mark's queue_id is its lane plus one. */
CUresult graph_add(graph *growing, size_t lane, const work *piece);
mark graph_lane_end(const graph *growing, size_t lane);

/* Whether the end of lane 0 follows all work. */
bool graph_is_joined(graph *captured);

#endif
