// Bochs's instruction handlers, run inside a native process on that process's own memory.
#pragma once

#include <ucontext.h>

#include "bochs.h"
#include "cpu/cpu.h"

// Answers a cpuid or xgetbv that mark_cpuid.py has marked. False if the instruction is neither.
bool answer_feature_query(greg_t *registers);
