// Everything that most kernels need. Add core/gemm.h for matrix products.
#pragma once

#include "core/array.h"
#include "core/bind.h"
#include "core/map.h"
#include "core/parallel.h"
#include "core/simd.h"
#include "core/vmath.h"
