// Replaces Bochs's paging: an address of the emulated processor is the same address of this process.

#include "emulator.h"

// Where the last read of a read-modify-write was, since the write does not say.
#define MODIFIED address_xlation.paddress1

#define SCALAR_ACCESS(name, Type)                                                        \
  Type BX_CPU_C::read_linear_##name(unsigned, bx_address at) {                           \
    Type value;                                                                          \
    memcpy(&value, (const void *)at, sizeof value);                                      \
    return value;                                                                        \
  }                                                                                      \
  void BX_CPU_C::write_linear_##name(unsigned, bx_address at, Type value) {              \
    memcpy((void *)at, &value, sizeof value);                                            \
  }                                                                                      \
  Type BX_CPU_C::read_RMW_linear_##name(unsigned, bx_address at) {                       \
    return read_linear_##name(0, MODIFIED = at);                                         \
  }                                                                                      \
  void BX_CPU_C::write_RMW_linear_##name(Type value) {                                   \
    write_linear_##name(0, MODIFIED, value);                                             \
  }                                                                                      \
  Type BX_CPU_C::stack_read_##name(bx_address at) { return read_linear_##name(0, at); }  \
  void BX_CPU_C::stack_write_##name(bx_address at, Type value) { write_linear_##name(0, at, value); }

#define VECTOR_ACCESS(name, Type)                                                        \
  void BX_CPU_C::read_linear_##name(unsigned, bx_address at, Type *value) {              \
    memcpy((void *)value, (const void *)at, sizeof *value);                              \
  }                                                                                      \
  void BX_CPU_C::write_linear_##name(unsigned, bx_address at, const Type *value) {       \
    memcpy((void *)at, value, sizeof *value);                                            \
  }

SCALAR_ACCESS(byte, Bit8u)
SCALAR_ACCESS(word, Bit16u)
SCALAR_ACCESS(dword, Bit32u)
SCALAR_ACCESS(qword, Bit64u)
VECTOR_ACCESS(xmmword, BxPackedXmmRegister)
VECTOR_ACCESS(xmmword_aligned, BxPackedXmmRegister)
VECTOR_ACCESS(ymmword, BxPackedYmmRegister)
VECTOR_ACCESS(ymmword_aligned, BxPackedYmmRegister)
VECTOR_ACCESS(zmmword, BxPackedZmmRegister)
VECTOR_ACCESS(zmmword_aligned, BxPackedZmmRegister)
