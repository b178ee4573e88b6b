// Cases of Einsum. The reference loops over every letter at once.
#include <string.h>

#include "base/memory.h"
#include "support/op_reference.h"

enum { LETTERS = 26 };

static double *element_at(const op_array *array, const char *term, const int64_t *indexes) {
    int64_t at[DTF_MAX_RANK];
    for (int axis = 0; axis < array->spec.shape.rank; axis++)
        at[axis] = indexes[term[axis] - 'a'];
    return op_element(array, array->spec.shape.rank, at);
}

// There is a term for each input and then one for the result, with a small letter for every axis.
static void einsum(const op_reference_call *call, const char *const *terms) {
    int64_t sizes[LETTERS] = {0}, indexes[LETTERS], count = 1;
    for (int letter = 0; letter < LETTERS; letter++) {
        sizes[letter] = 1;
        for (int i = 0; i < call->input_count; i++) {
            const char *found = strchr(terms[i], 'a' + letter);
            if (found && sizes[letter] == 1)
                sizes[letter] = call->inputs[i].spec.shape.dims[found - terms[i]];
        }
        count *= sizes[letter];
    }
    for (int64_t n = 0; n < count; n++) {
        for (int64_t letter = 0, rest = n; letter < LETTERS; rest /= sizes[letter++])
            indexes[letter] = rest % sizes[letter];
        double product = 1;
        for (int i = 0; i < call->input_count; i++)
            product *= *element_at(&call->inputs[i], terms[i], indexes);
        *element_at(call->outputs, terms[call->input_count], indexes) += product;
    }
}

#define MEANS(name, ...) OP_REFERENCE_WITH(name, einsum, (const char *const[]){__VA_ARGS__})

MEANS(transpose, "ij", "ji")
MEANS(row_sums, "ij", "i")
MEANS(trace, "ii", "")
MEANS(diagonals, "ibiji", "bi")
MEANS(product, "ij", "jk", "ik")
MEANS(turned_product, "ji", "kj", "ki")
MEANS(dots, "bd", "db", "b")
MEANS(outer, "i", "j", "ji")
MEANS(scaled, "", "ij", "ij")
MEANS(scores, "bqhd", "bkhd", "bhqk")
MEANS(projection, "blhd", "dhe", "ble")
MEANS(stacked, "abij", "bjk", "abik")
MEANS(bilinear, "bi", "bj", "oij", "bo")
MEANS(form, "i", "j", "ij", "")
MEANS(inner_ellipsis, "iabj", "ji")

// clang-format off
#define EINSUM(equation) "Einsum", "{'equation': '" equation "'}"

const op_case op_einsum_cases[] = {
    {EINSUM("ij->ji"), {"[?4, 3]"}, .reference = transpose},
    {EINSUM("aB"), {"[?4, 3]"}, .reference = transpose},
    {EINSUM("ij -> i"), {"[?4, 3]"}, .reference = row_sums},
    {EINSUM("ii"), {"[?4, ?4]"}, .reference = trace},
    {EINSUM("ii"), {"[1, 1]"}, .reference = trace},
    {EINSUM("i...iji->...i"), {"[3, ?2, 3, 2, 3]"}, .reference = diagonals},
    {EINSUM("i...j->ji"), {"[3, 2, ?2, 4]"}, .reference = inner_ellipsis},
    {EINSUM("ij,jk"), {"[?4, 3]", "[3, 5]"}, .reference = product},
    {EINSUM("ij,jk"), {"int32 [?4, 3] -9 to 9", "int32 [3, 5] -9 to 9"}, .reference = product},
    {EINSUM("ij,jk"), {"[?4, 1]", "[3, 5]"}, .reference = product},
    {EINSUM("ij,jk"), {"[1, 3]", "[3, 5]"}, .reference = product},
    {EINSUM("ij,jk"), {"[?0, 3]", "[3, 5]"}, .reference = product},
    {EINSUM("ij,jk"), {"[2, ?0]", "[?0, 5]"}, .reference = product},
    {EINSUM("ji,kj->ki"), {"[?4, 3]", "[5, ?4]"}, .reference = turned_product},
    {EINSUM("bd,db->b"), {"[?4, 3]", "[3, ?4]"}, .reference = dots},
    {EINSUM("i,j->ji"), {"[?4]", "[3]"}, .reference = outer},
    {EINSUM(",ij"), {"[]", "[?4, 3]"}, .reference = scaled},
    {EINSUM("bqhd,bkhd->bhqk"), {"[?2, ?3, 2, 4]", "[?2, ?5, 2, 4]"}, .reference = scores},
    {EINSUM("blhd,dhe->ble"), {"[?2, ?3, 2, 4]", "[4, 2, 3]"}, .reference = projection},
    {EINSUM("...ij,...jk"), {"[?2, 3, 2, 4]", "[3, 4, 2]"}, .reference = stacked},
    {EINSUM("...ij,...jk->...ik"), {"[?2, 1, 2, 4]", "[3, 4, 2]"}, .reference = stacked},
    {EINSUM("bi,bj,oij->bo"), {"[?4, 3]", "[?4, 2]", "[5, 3, 2]"}, .reference = bilinear},
    {EINSUM("i,j,ij->"), {"[?4]", "[3]", "[?4, 3]"}, .reference = form},
    // Taken from left to right, the first product would have 10 dimensions.
    {EINSUM("abcde,fghij,abcde,fghij->"), {"[2, 2, 2, 2, 2] = 1", "[2, 2, 2, 2, 2] = 1", "[2, 2, 2, 2, 2] = 1",
                                           "[2, 2, 2, 2, 2] = 1"}, .outputs = {"[] = 1024"}},

    {EINSUM("ij,jk"), {"[4, 3]"}, .error = "(Einsum): the equation is for 2 inputs, found 1"},
    {EINSUM("ij"), {"[?4, 3, 2]"}, .error = "the equation has 2 letters for [?, 3, 2] from \"x0\""},
    {EINSUM("ij,jk"), {"[4, 3]", "[2, 5]"}, .error = "'j' has different sizes in [4, 3] from \"x0\" and [2, 5]"},
    {EINSUM("...,..."), {"[4]", "[2]"}, .error = "\"...\" has different sizes"},
    {EINSUM("ii"), {"[1, 3]"}, .error = "'i' has two sizes in [1, 3]"},
    {EINSUM("ij->k"), {"[4, 3]"}, .error = "\"equation\": the result has 'k', which no input has"},
    {EINSUM("ij->ii"), {"[4, 3]"}, .error = "the result has 'i' twice"},
    {EINSUM("i..j"), {"[4, 3]"}, .error = "at character 2"},
    {EINSUM("...i..."), {"[4, 3]"}, .error = "at character 5"},
    {EINSUM("ij->i->i"), {"[4, 3]"}, .error = "at character 6"},
    {EINSUM("abcde,fghi"), {"[1, 1, 1, 1, 1]", "[1, 1, 1, 1]"}, .error = "at most 8 letters"},
    {EINSUM("...,abcde"), {"[1, 1, 1, 1]", "[1, 1, 1, 1, 1]"}, .error = "the result would have over 8 dimensions"},
    {EINSUM(",,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,"), {"[]"}, .error = "expected at most 32 inputs"},
    {EINSUM("i,i"), {"[2]", "int32 [2]"}, .error = "cannot mix float32"},
    {0},
};
// clang-format on
