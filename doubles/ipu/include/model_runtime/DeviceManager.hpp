#pragma once

#include <chrono>
#include <popef/Model.hpp>

namespace model_runtime {

struct DeviceWaitConfig {
    DeviceWaitConfig(std::chrono::seconds timeout, std::chrono::seconds sleep)
        : timeout_(timeout), sleep_(sleep) {}
    std::chrono::seconds timeout_, sleep_;
};

// Attached until it is destroyed.
struct Device {
    ~Device();
    int id_;
};

struct DeviceManager {
    std::shared_ptr<Device> getDevice(std::shared_ptr<popef::Model> model, const DeviceWaitConfig &wait);
#if DOUBLE_INFERRED
    std::shared_ptr<Device> getSpecificDevice(int64_t id, std::shared_ptr<popef::Model> model,
                                              const DeviceWaitConfig &wait);
#endif
};

}  // namespace model_runtime
