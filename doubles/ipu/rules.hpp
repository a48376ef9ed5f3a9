// Reporting broken rules, and injecting faults.
#pragma once

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace rules {

inline std::string setting(const char *name) {
    const char *value = std::getenv(name);
    return value ? value : "";
}

// Goes to a file, because the caller may swallow an exception.
inline void note(const std::string &rule) {
    std::fprintf(stderr, "IPU double: %s\n", rule.c_str());
    if (FILE *log = std::fopen(setting("DOUBLE_IPU_LOG").c_str(), "a")) {
        std::fprintf(log, "%s\n", rule.c_str());
        std::fclose(log);
    }
}

inline void require(bool holds, const char *rule) {
    if (holds) return;
    note(rule);
    throw std::logic_error(rule);
}

// Whether `variable` is POINT, or POINT:N and N calls have gone by.
inline bool strikes(const char *variable, const std::string &point, std::atomic<long> &calls) {
    const std::string value = setting(variable) + ":";
    return value.rfind(point + ":", 0) == 0 && calls++ >= std::atol(&value[point.size() + 1]);
}

inline void may_fail(const std::string &point) {
    static std::atomic<long> calls;
    if (strikes("DOUBLE_IPU_FAIL", point, calls)) throw std::runtime_error("injected failure\nin " + point);
    if (strikes("DOUBLE_IPU_THROW_INT", point, calls)) throw 7;
}

inline thread_local bool is_in_callback = false;

// Calls the user's code.
template <class Call>
auto callback(Call call) {
    struct Scope {
        bool outer = is_in_callback;
        Scope() { is_in_callback = true; }
        ~Scope() { is_in_callback = outer; }
    } scope;
    return call();
}

inline void outside_callbacks() { require(!is_in_callback, "the SDK was called inside a callback"); }

}  // namespace rules
