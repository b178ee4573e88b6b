// MaxPool and its gradient for one image, whatever the window's batch, on the calling thread.
#pragma once

#include "ops/window.h"

void dtf_max_pool_image(const dtf_window *window, float *x, float *y, int32_t *cells);
void dtf_max_pool_image_grad(const dtf_window *window, float *dx, float *dy, int32_t *cells);
