// Computes all turns of a loop at once, whatever their number. A node of the turn gets a first axis for the turns, and
// a recurrent cell becomes dtf's op. Anything else that carries a value from turn to turn is refused, in the builder.
#pragma once

#include "import/tensorflow/turn.h"

// The value in each turn, along a new first axis.
dtf_output dtf_tf_in_all_turns(dtf_tf_turn *turn, dtf_output value);

dtf_output dtf_tf_in_last_turn(dtf_tf_turn *turn, dtf_output value);
