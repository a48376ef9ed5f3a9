#pragma once

#include "ModelRunner.hpp"

// SDK versions differ in where this is, and so do the two editions of the double.
#if DOUBLE_INFERRED
namespace model_runtime::predicate_factory::anchor_callbacks {
#else
namespace model_runtime::predicate_factory {
#endif

inline AnchorCallbackPredicate predProgramFlowMain(const popef::ProgramFlow &flow) { return {flow.main()}; }
}
