#include "import/tensorflow/serving.h"

#include <string.h>

#include "import/tensorflow/variables.h"

static bool is_updated(const dtf_tf_uses *uses, const dtf_tf_variable *variable) {
    return uses->of[variable->parts.items[0]->vertex->index].is_updated;
}

// A frozen layer keeps to its statistics in Keras' training too.
static bool is_of_trainable_norm(const dtf_tf_variables *variables, const char *name) {
    const char *own = strstr(name, "moving_mean");
    bool found = false;
    for (int i = 0; own && i < 2; i++) {
        DTF_AUTO_FREE char *other = dtf_format("%.*s%s", (int)(own - name), name, i ? "gamma" : "beta");
        const dtf_tf_variable *sibling = dtf_map_get(&variables->by_name, other);
        found |= sibling && sibling->trainable;
    }
    return found;
}

static bool has_node(const dtf_tf_body *body, const char *part_of_name) {
    for (int i = 0; i < body->count; i++)
        if (strstr(body->vertices[i].name, part_of_name))
            return true;
    return false;
}

// Keras 2 saves its layers' functions for training too, and Keras 3 the state of their draws.
void dtf_tf_note_serving(dtf_model *model, const dtf_tf_uses *uses) {
    const dtf_tf_model *own = model->tensorflow;
    if (own->file->kind != DTF_TF_SAVED_MODEL)
        return;
    DTF_EACH (each, &own->variables->all) {
        const dtf_tf_variable *variable = *each;
        if (!variable->entry || is_updated(uses, variable))
            continue;
        model->inference_norms += variable->is_needed && is_of_trainable_norm(own->variables, variable->name);
        model->had_dropout |= strstr(variable->name, "seed_generator_state") != NULL;
    }
    bool has_penalties = false;
    DTF_EACH (body, &own->bodies.all) {
        model->had_dropout |= has_node(*body, "dropout/random_uniform");
        has_penalties |= has_node(*body, "/Regularizer/");
    }
    DTF_EACH (body, &uses->called)
        has_penalties &= !has_node(*body, "/Regularizer/");
    if (has_penalties && own->file->meta->objects)
        DTF_PUSH(&model->notes, "its layers have regularizers, which this signature leaves out; see dtf-tensorflow(5)");
}
