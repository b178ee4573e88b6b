// All the bodies, for whatever wraps them in a grid.
#pragma once

#include "cuda/kernels/apply.h"
#include "cuda/kernels/array.h"
#include "cuda/kernels/batch_norm.h"
#include "cuda/kernels/elementwise.h"
#include "cuda/kernels/embedding.h"
#include "cuda/kernels/layer_norm.h"
#include "cuda/kernels/list.h"
#include "cuda/kernels/moments.h"
#include "cuda/kernels/product.h"
#include "cuda/kernels/random.h"
#include "cuda/kernels/reduce.h"
#include "cuda/kernels/softmax.h"
#include "cuda/kernels/sort.h"
#include "cuda/kernels/window.h"
