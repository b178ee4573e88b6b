// What the kernels of SigmoidCrossEntropy and AUC take for a label, on any device.
#pragma once

// How far outside 0 to 1 one may be: a graph that smooths or mixes labels can round past either end.
#define DTF_LABEL_SLACK 1e-6F

#define DTF_BAD_LABEL_FORMAT "label %.7g is out of range: expected one from 0 to 1"
