/* split_onnx MODEL PREFIX writes a model for each output, with only what that output needs. A run
 * ends at its first bad node, so small seeds reach each operator far sooner than one large one. */
#include "engine/formats/onnx/model_file.h"
#include "tests/fuzz/fuzz.h"

static StringMap needed;
static Error err;

static void need(const char *name)
{
    promise(string_map_put(&needed, name, strlen(name), 0, &err), err.message);
}

static bool is_needed(const char *name)
{
    return *name && string_map_get(&needed, name, strlen(name)) >= 0;
}

/* Fills `part`, whose lists have room for the whole graph's. */
static void take_part(const Onnx__Graph *whole, Onnx__Graph *part)
{
    need(part->outputs[0]->name);
    part->n_nodes = part->n_initializers = 0;
    for (size_t i = whole->n_nodes; i-- > 0;) {
        Onnx__Node *node = whole->nodes[i];
        bool is_used = false;
        for (size_t j = 0; j < node->n_outputs; j++)
            is_used |= is_needed(node->outputs[j]);
        for (size_t j = 0; is_used && j < node->n_inputs; j++)
            need(node->inputs[j]);
        if (is_used)
            part->nodes[part->n_nodes++] = node;
    }
    for (size_t i = 0; i < whole->n_initializers; i++) {
        if (is_needed(whole->initializers[i]->name))
            part->initializers[part->n_initializers++] = whole->initializers[i];
    }
    string_map_free(&needed);
}

int main(int argc, char **argv)
{
    OnnxFile file;
    promise(argc == 3 && onnx_file_open(&file, argv[1], &err), "the model opens");
    const Onnx__Graph *whole = file.model->graph;
    Onnx__Model model = *file.model;
    Onnx__Graph part = ONNX__GRAPH__INIT;
    model.graph = &part;
    part.nodes = arena_alloc(&file.arena, whole->n_nodes, sizeof(void *), &err);
    part.initializers = arena_alloc(&file.arena, whole->n_initializers, sizeof(void *), &err);
    part.n_outputs = 1;
    for (size_t i = 0; i < whole->n_outputs; i++) {
        part.outputs = &whole->outputs[i];
        take_part(whole, &part);
        uint8_t *bytes = arena_alloc(&file.arena, onnx__model__get_packed_size(&model), 1, &err);
        Path path;
        snprintf(path.text, sizeof path.text, "%s-%zu", argv[2], i);
        if (part.n_nodes > 0)
            write_file(path.text, bytes, onnx__model__pack(&model, bytes));
    }
    onnx_file_close(&file);
    return 0;
}
