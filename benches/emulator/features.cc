// Tells marked programs that the processor has AVX-512 with bfloat16, and with EMULATED_AMX set also AMX and float16.

#include <cpuid.h>
#include <dlfcn.h>
#include <immintrin.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "emulator.h"

namespace {

constexpr unsigned TILE_LEAF = 0x1d, TILE_PRODUCT_LEAF = 0x1e;
constexpr unsigned AVX512_STATE = 0xe0, TILE_STATE = 0x60000;
constexpr long GET_STATE_PERMISSION = 0x1022, ASK_STATE_PERMISSION = 0x1023;

const bool has_amx = getenv("EMULATED_AMX") != nullptr;

struct Answer {
  unsigned a, b, c, d;
};

Answer emulated_cpuid(unsigned leaf, unsigned subleaf) {
  Answer it{};
  __get_cpuid_count(leaf, subleaf, &it.a, &it.b, &it.c, &it.d);
  if (leaf == 7 && subleaf == 0) {
    it.a = it.a ? it.a : 1;
    it.b |= bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
    it.c |= bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI;
    it.d |= has_amx ? bit_AMX_BF16 | bit_AMX_TILE | bit_AMX_INT8 | bit_AVX512FP16 : 0;
  } else if (leaf == 7 && subleaf == 1) {
    it.a |= bit_AVX512BF16 | (has_amx ? bit_AVXVNNI : 0);
  } else if (has_amx && leaf == 0 && it.a < TILE_PRODUCT_LEAF) {
    it.a = TILE_PRODUCT_LEAF;
  } else if (has_amx && leaf == TILE_LEAF) {
    // One palette, of eight tiles with 16 rows of 64 bytes.
    it = subleaf == 0 ? Answer{1} : subleaf == 1 ? Answer{1024 << 16 | 8192, 8 << 16 | 64, 16} : Answer{};
  } else if (has_amx && leaf == TILE_PRODUCT_LEAF) {
    it = Answer{0, 64 << 8 | 16};
  }
  return it;
}

}  // namespace

bool answer_feature_query(greg_t *registers) {
  const void *code = (const void *)registers[REG_RIP];
  if (!memcmp(code, "\x0f\x04", 2)) {
    Answer it = emulated_cpuid(registers[REG_RAX], registers[REG_RCX]);
    registers[REG_RAX] = it.a, registers[REG_RBX] = it.b, registers[REG_RCX] = it.c, registers[REG_RDX] = it.d;
  } else if (!memcmp(code, "\x0f\x0a", 2)) {
    registers[REG_RAX] = (unsigned)_xgetbv(0) | AVX512_STATE | (has_amx ? TILE_STATE : 0);
    registers[REG_RDX] = 0;
  } else {
    return false;
  }
  registers[REG_RIP] += 2;
  return true;
}

// oneDNN asks the kernel for room to save the tiles, which here live in the emulated processor.
extern "C" [[gnu::visibility("default")]] long syscall(long number, ...) {
  va_list list;
  va_start(list, number);
  long words[6];
  for (long &word : words) word = va_arg(list, long);
  va_end(list);
  if (has_amx && number == SYS_arch_prctl && words[0] == ASK_STATE_PERMISSION) return 0;
  if (has_amx && number == SYS_arch_prctl && words[0] == GET_STATE_PERMISSION) {
    *(unsigned long *)words[1] = _xgetbv(0) | AVX512_STATE | TILE_STATE;
    return 0;
  }
  // A guarded static could wait through this very function.
  static long (*of_libc)(long, ...);
  if (!of_libc) of_libc = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
  return of_libc(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
