/* Graphs and the user objects that they hold. A launch gives each lane a queue of its own, so that
 * a missing edge shows as a missing wait does. */
#include "driver/streams/graph.h"

#include "driver/handle.h"
#include "driver/memory/blocks.h"
#include "driver/streams/capture.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct user_object {
    CUuserObject handle;
    host_call destroy;
    uint64_t callers_references, graph_references;
} user_object;

typedef struct lane_state {
    device *gpu;
    uint64_t length;
    uint64_t joined; /* scratch for graph_is_joined() */
    queue *queue;    /* scratch for a launch */
} lane_state;

typedef struct node {
    size_t lane;
    uint64_t number; /* in its lane, from 1 */
    work piece;      /* owns its arguments and its blocks */
} node;

struct graph {
    int references; /* its handle, its executables and their queued launches */
    bool captured;
    lane_state *lanes;
    node *nodes;
    user_object **objects;
    size_t lane_count, node_count, object_count;
};

typedef struct executable {
    graph *source;
    mark last_launch;
} executable;

static void destroy_if_unused(user_object *object) {
    if (object->callers_references || object->graph_references)
        return;
    /* With no thread to run on, the destructor is never called: the leak count shows it. */
    sim.live.user_objects -=
        callback_start(object->destroy.function, object->destroy.data, NULL, NULL);
    handle_close(HANDLE_USER_OBJECT, object->handle);
    free(object);
}

static void graph_release(graph *released) {
    if (--released->references > 0)
        return;
    for (size_t i = 0; i < released->object_count; i++) {
        released->objects[i]->graph_references--;
        destroy_if_unused(released->objects[i]);
    }
    for (size_t i = 0; i < released->node_count; i++) {
        free((void *)released->nodes[i].piece.arguments);
        blocks_release(released->nodes[i].piece.blocks_at_capture);
    }
    free(released->objects);
    free(released->nodes);
    free(released->lanes);
    free(released);
}

graph *graph_create(CUgraph *handle) {
    void *opened;
    graph *made = handle_open(HANDLE_GRAPH, sizeof *made, &opened);
    if (!made)
        return NULL;
    made->references = 1;
    sim.live.graphs++;
    *handle = opened;
    return made;
}

void graph_destroy(graph *destroyed, CUgraph handle) {
    handle_close(HANDLE_GRAPH, handle);
    sim.live.graphs--;
    graph_release(destroyed);
}

void graph_end_capture(graph *captured) {
    captured->captured = true;
}

CUresult graph_add_lane(graph *growing, device *gpu, size_t *lane) {
    lane_state *lanes = array_grow(growing->lanes, growing->lane_count, sizeof *lanes);
    if (!lanes)
        return OUT_OF_HOST_MEMORY();
    growing->lanes = lanes;
    *lane = growing->lane_count++;
    lanes[*lane] = (lane_state){.gpu = gpu};
    return CUDA_SUCCESS;
}

CUresult graph_add(graph *growing, size_t lane, const work *piece) {
    node *nodes = array_grow(growing->nodes, growing->node_count, sizeof *nodes);
    if (!nodes)
        return OUT_OF_HOST_MEMORY();
    growing->nodes = nodes;
    work kept = *piece;
    if (piece->argument_bytes) {
        void *arguments = malloc(piece->argument_bytes);
        if (!arguments)
            return OUT_OF_HOST_MEMORY();
        kept.arguments = memcpy(arguments, piece->arguments, piece->argument_bytes);
    }
    kept.blocks_at_capture = blocks_now();
    nodes[growing->node_count++] = (node){lane, ++growing->lanes[lane].length, kept};
    return CUDA_SUCCESS;
}

mark graph_lane_end(const graph *growing, size_t lane) {
    return (mark){lane + 1, growing->lanes[lane].length};
}

bool graph_is_joined(graph *captured) {
    lane_state *lanes = captured->lanes;
    lanes[0].joined = lanes[0].length;
    for (size_t i = captured->node_count; i-- > 0;) {
        const node *visited = &captured->nodes[i];
        mark awaited = visited->piece.awaited;
        bool joined = visited->number <= lanes[visited->lane].joined;
        if (!joined && !awaited.queue_id)
            return false;
        if (joined && awaited.queue_id && lanes[awaited.queue_id - 1].joined < awaited.count)
            lanes[awaited.queue_id - 1].joined = awaited.count;
    }
    return true;
}

CUresult cuGraphInstantiate(CUgraphExec *handle, CUgraph graph_handle, unsigned long long flags) {
    ENTER(NEEDS_HEALTH);
    REQUIRE(handle && flags == 0);
    FIND(graph, source, HANDLE_GRAPH, graph_handle);
    REQUIRE(source->captured);
    void *opened;
    executable *made = handle_open(HANDLE_EXECUTABLE, sizeof *made, &opened);
    if (!made)
        return OUT_OF_HOST_MEMORY();
    made->source = source;
    source->references++;
    sim.live.graphs++;
    *handle = opened;
    return CUDA_SUCCESS;
}

/* Each lane's queue starts with one wait for `start`, which shifts its marks by one. */
static CUresult fill_lanes(graph *launched, mark start) {
    lane_state *lanes = launched->lanes;
    for (size_t i = 0; i < launched->lane_count; i++) {
        lanes[i].queue = queue_create(lanes[i].gpu, false);
        if (!lanes[i].queue)
            return OUT_OF_HOST_MEMORY();
        RETURN_IF_ERROR(queue_push(lanes[i].queue, &(work){.awaited = start}));
    }
    for (size_t i = 0; i < launched->node_count; i++) {
        work piece = launched->nodes[i].piece;
        if (piece.awaited.queue_id)
            piece.awaited =
                (mark){lanes[piece.awaited.queue_id - 1].queue->id, piece.awaited.count + 1};
        RETURN_IF_ERROR(queue_push(lanes[launched->nodes[i].lane].queue, &piece));
    }
    return CUDA_SUCCESS;
}

static void run_release(device *gpu, const void *arguments) {
    (void)gpu;
    graph_release(*(graph *const *)arguments);
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
    ENTER(NEEDS_INIT);
    FIND(executable, found, HANDLE_EXECUTABLE, handle);
    stream *target;
    RETURN_IF_ERROR(stream_find_healthy(stream_handle, &target));
    if (target->capture)
        return capture_invalidate(target->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                  "a graph cannot be launched into a capture");
    graph *launched = found->source;
    queue *line = target->queue;
    RETURN_IF_ERROR(stream_order(target));
    RETURN_IF_ERROR(queue_push_wait(line, found->last_launch));
    CUresult result = fill_lanes(launched, queue_end(line));
    for (size_t i = 0; i < launched->lane_count && launched->lanes[i].queue; i++) {
        if (!result)
            result = queue_push_wait(line, queue_end(launched->lanes[i].queue));
        queue_abandon(launched->lanes[i].queue);
        launched->lanes[i].queue = NULL;
    }
    RETURN_IF_ERROR(result);
    RETURN_IF_ERROR(queue_push(line, &(work){.run = run_release,
                                             .arguments = &launched,
                                             .argument_bytes = sizeof(graph *),
                                             .despite_fault = true}));
    launched->references++;
    found->last_launch = queue_end(line);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    ENTER(NEEDS_INIT);
    FIND(executable, found, HANDLE_EXECUTABLE, handle);
    handle_close(HANDLE_EXECUTABLE, handle);
    graph_release(found->source);
    free(found);
    sim.live.graphs--;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
    ENTER(NEEDS_INIT);
    FIND(graph, found, HANDLE_GRAPH, handle);
    if (!found->captured)
        return REFUSE(ERROR_ILLEGAL_STATE, "the graph is still being captured");
    graph_destroy(found, handle);
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *handle, void *data, CUhostFn destroy, unsigned references,
                            unsigned flags) {
    ENTER(NEEDS_INIT);
    REQUIRE(handle && destroy && references > 0 && references <= INT_MAX);
    REQUIRE(flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    void *opened;
    user_object *made = handle_open(HANDLE_USER_OBJECT, sizeof *made, &opened);
    if (!made)
        return OUT_OF_HOST_MEMORY();
    *made = (user_object){opened, {destroy, data}, references, 0};
    sim.live.user_objects++;
    *handle = opened;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject handle, unsigned count) {
    ENTER(NEEDS_INIT);
    FIND(user_object, object, HANDLE_USER_OBJECT, handle);
    REQUIRE(count > 0 && count <= object->callers_references);
    object->callers_references -= count;
    destroy_if_unused(object);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph_handle, CUuserObject handle, unsigned count,
                                 unsigned flags) {
    ENTER(NEEDS_INIT);
    FIND(graph, holder, HANDLE_GRAPH, graph_handle);
    FIND(user_object, object, HANDLE_USER_OBJECT, handle);
    REQUIRE(count > 0 && flags <= CU_GRAPH_USER_OBJECT_MOVE);
    unsigned moved = flags == CU_GRAPH_USER_OBJECT_MOVE ? count : 0;
    REQUIRE(moved <= object->callers_references);
    user_object **objects =
        array_grow(holder->objects, holder->object_count, sizeof(user_object *));
    if (!objects)
        return OUT_OF_HOST_MEMORY();
    holder->objects = objects;
    objects[holder->object_count++] = object;
    object->callers_references -= moved;
    object->graph_references++;
    return CUDA_SUCCESS;
}
