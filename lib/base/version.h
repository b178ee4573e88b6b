#pragma once

#define DTF_VERSION "0.1.0"

// Of the routes and the tensor stream. Programs work together only when theirs is the same.
#define DTF_WIRE_VERSION 3
