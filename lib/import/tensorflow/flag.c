#include "import/tensorflow/flag.h"

#include <ctype.h>
#include <string.h>

#include "import/tensorflow/weights.h"

bool dtf_tf_names_training(const char *name) {
    static const char *const endings[] = {"placeholder", "flag", "mode", "phase", "pl", "ph"};
    const char *slash = strrchr(name, '/');
    DTF_AUTO_FREE char *word = dtf_strdup(slash ? slash + 1 : name);
    size_t length = 0;
    for (const char *c = word; *c; c++)
        if (isalpha((unsigned char)*c))
            word[length++] = (char)tolower((unsigned char)*c);
    word[length] = '\0';
    for (size_t i = 0; i < DTF_COUNT(endings); i++)
        if (length > strlen(endings[i]) && strcmp(word + length - strlen(endings[i]), endings[i]) == 0)
            word[length -= strlen(endings[i])] = '\0';
    return dtf_tf_is_among(word, "training istraining train istrain phasetrain intraining learning keraslearning");
}

bool dtf_tf_reads_training(dtf_tf_place place) {
    dtf_tf_place source = dtf_tf_source(place, 0);
    const dtf_tf_part *part = source.vertex && dtf_tf_is_among(place.vertex->op, "Identity ReadVariableOp") &&
                                      !dtf_tf_is(source.vertex, "Const")
                                  ? dtf_tf_part_at(source)
                                  : NULL;
    return part && part->variable->spec.dtype == DTF_BOOL && !part->shape.rank &&
           dtf_tf_names_training(part->variable->name);
}

void dtf_tf_note_default(dtf_tf_place placeholder, const char *name) {
    dtf_tf_reader *reader = placeholder.scope->reader;
    dtf_model *model = reader->model;
    dtf_output value = dtf_tf_evaluate(dtf_tf_source(placeholder, 0)).tensor;
    dtf_dtype dtype = dtf_spec_of(value).dtype;
    double number;
    if (!value.node || dtf_output_spec(value)->shape.rank ||
        !dtf_fixed_number(reader->reading.knowledge, value, &number))
        return;
    if (dtype == DTF_BOOL)
        DTF_PUSH(&model->notes,
                 dtf_arena_format(&model->arena,
                                  "\"%.200s\" takes its default, %s, in training too; if it says whether the model is "
                                  "training, give \"nodes\" {\"name\": \"%.200s\", \"op\": \"Training\"}",
                                  name, number ? "true" : "false", name));
    else if (dtype == DTF_FLOAT32)
        DTF_PUSH(&model->notes,
                 dtf_arena_format(&model->arena,
                                  "\"%.200s\" takes its default, %g, in training too; for another value there, give "
                                  "\"nodes\" a Select of that name on a Training node",
                                  name, number));
}
