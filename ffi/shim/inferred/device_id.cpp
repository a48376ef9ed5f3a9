// Choosing a device by its id. No public source shows these calls.
#include "../feeding.hpp"

std::unique_ptr<model_runtime::Session> shim::open_on_device(const Model &model, int64_t id,
                                                             const model_runtime::DeviceWaitConfig &wait) {
    auto device = model_runtime::DeviceManager().getSpecificDevice(id, model.sdk, wait);
    if (!device) throw std::runtime_error("it is not free");
    model_runtime::SessionConfig config;
    config.policy = model_runtime::LaunchPolicy::Deferred;
    auto session = std::make_unique<model_runtime::Session>(model.sdk, config);
    session->bindToDevice(device);
    return session;
}
