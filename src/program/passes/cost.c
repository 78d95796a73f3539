#include "program/passes/cost.h"

#include "program/nodes/products.h"

double expression_cost(const operation *operations, int count) {
    double cost = 0;
    for (const operation *each = operations; each < operations + count; each++) {
        bool is_slow = each->code == OPERATION_DIVIDE ||
                       (each->code >= OPERATION_SQRT && each->code <= OPERATION_SIGN);
        cost += each->code == OPERATION_NUMBER ? 0 : is_slow ? 16 : 1;
    }
    return cost;
}

static bool is_in_earlier_operand(const program *whole, const node *of, int operand, int label) {
    while (operand-- > 0)
        if (of->operands[operand] != NONE && value_has_label(whole, of->operands[operand], label))
            return true;
    return false;
}

/* A step of a network may have more labels than a problem can, so this keeps no list of them. */
double node_points(const program *whole, const node *of) {
    double points = 1;
    for (int operand = 0; operand < of->operand_count; operand++) {
        int number = of->operands[operand];
        for (int i = 0; number != NONE && i < whole->values[number].rank; i++) {
            const value_mode *mode = &value_modes(whole, number)[i];
            if (value_find_mode(whole, number, mode->label) == mode &&
                !is_in_earlier_operand(whole, of, operand, mode->label))
                points *= (double)whole->labels[mode->label].width;
        }
    }
    return points;
}

double node_arithmetic_cost(const program *whole, const node *of) {
    if (of->kind == &products_kind) {
        double cost = 0;
        for (int i = 0; i < of->operation_count; i++) {
            node product = product_of(of, i);
            cost += node_points(whole, &product);
        }
        return cost;
    }
    double each = expression_cost(whole->operations + of->first_operation, of->operation_count);
    return node_points(whole, of) * (of->operation_count ? each : 1);
}

double node_cost(const program *whole, const node *of) {
    double cost = node_arithmetic_cost(whole, of);
    for (int operand = 0; operand < of->operand_count; operand++)
        if (of->operands[operand] != NONE)
            cost += MOVE_COST * value_elements(whole, of->operands[operand]);
    return cost;
}

double program_cost(const program *whole, const pass_context *context) {
    double total = 0;
    for (const node *each = whole->nodes; each < whole->nodes + whole->node_count; each++) {
        const loop *around = node_loop(whole, each);
        double cost = each->is_once ? 0 : launch_cost(context) + node_cost(whole, each);
        for (int operand = 0; operand < each->operand_count && !each->is_once; operand++)
            if (each->operands[operand] != NONE &&
                is_elsewhere(whole, context, node_storage(whole, each, operand)))
                cost += TRANSFER_COST * value_elements(whole, each->operands[operand]);
        for (int i = 0; i < around->cut_count; i++)
            cost *= each->idle_cuts >> i & 1 ? 1 : (double)around->cuts[i].parts;
        total += cost;
    }
    return total;
}
