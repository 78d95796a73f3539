#include "base/error.h"
#include "base/memory.h"
#include "program/nodes/contraction.h"
#include "program/nodes/elementwise.h"
#include "program/nodes/sparse.h"
#include "program/passes/sparse/sparse.h"
#include "tensor/type.h"

static void destroy_problem(void *p) {
    sparse_problem_release(p);
    free(p);
}

/* A conjugated result becomes conjugated operands, and the node conjugates the scalars. */
static void set_types(const program *whole, const node *own, sparse_problem *p,
                      bool conjugates[OPERAND_D]) {
    p->input_count = own->operand_count - NODE_FIRST_INPUT;
    p->compute = node_compute_type(whole, own);
    p->allow_tf32 = whole->precision == BRIM_PRECISION_TF32;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        int value = problem_operand_value(own, operand);
        p->type[operand] = value == NONE ? p->compute : whole->values[value].type;
        if (operand == OPERAND_D)
            continue;
        conjugates[operand] = own->conjugate[NODE_OPERAND[operand]] != own->conjugate[NODE_RESULT];
        p->conjugate[operand] =
            conjugates[operand] && value != NONE && type_is_complex(p->type[operand]);
    }
}

static brim_status make_sparse_node(program *whole, node *own) {
    node_term room;
    bool conjugates[OPERAND_D];
    TRY(node_term_of(&room, whole, NULL, own));
    room.term.only_adds = node_accumulates(own) && !own->is_scaled && scalar_is_one(own->beta);
    sparse_problem *p = host_calloc(1, sizeof *p);
    if (!p)
        return BRIM_ERROR_OUT_OF_MEMORY;
    set_types(whole, own, p, conjugates);
    brim_status status = term_problem(&room.term, conjugates, p);
    if (status != BRIM_OK) {
        destroy_problem(p);
        return status;
    }
    own->kind = &sparse_kind;
    own->sparse = p;
    return program_own(whole, p, destroy_problem, sparse_problem_host_bytes(p));
}

/* A temporary has room for one element even if its blocks have none. */
static brim_status flatten_operands(program *whole, int number) {
    int64_t elements = value_blocks(whole, whole->nodes[number].operands[NODE_RESULT])->elements;
    int label = whole->label_count;
    TRY(program_add_label(whole, elements));
    for (int operand = 0; operand < whole->nodes[number].operand_count; operand++) {
        int storage = node_storage(whole, &whole->nodes[number], operand);
        if (storage == NONE || !whole->values[storage].blocks)
            continue;
        whole->nodes[number].operands[operand] = whole->value_count;
        TRY(program_add_value(whole, VALUE_VIEW, whole->values[storage].type));
        whole->values[whole->value_count - 1].storage = storage;
        if (elements > 1)
            TRY(program_add_mode(whole, (value_mode){label, 0, 1}));
    }
    return BRIM_OK;
}

brim_status pass_join_blocks(program *whole, pass_context *context) {
    for (int number = 0; number < whole->node_count; number++) {
        node *own = &whole->nodes[number];
        TRY(pass_poll(context));
        if (!own->slice && !node_has_blocks(whole, own))
            continue;
        TRY(own->kind == &elementwise_kind ? flatten_operands(whole, number)
                                           : pass_blame(whole, own, make_sparse_node(whole, own)));
    }
    return BRIM_OK;
}
