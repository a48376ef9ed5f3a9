#pragma once

#include <memory>

namespace poplar {

struct StreamCallback {
    enum class Result { Success, NotAvailable };
    virtual ~StreamCallback() = default;
    virtual Result prefetch(void *buffer) = 0;
    virtual void fetch(void *buffer) = 0;
    virtual void complete() = 0;
    virtual void invalidatePrefetched() {}
};

struct StreamCallbackHandle {
    StreamCallbackHandle(std::unique_ptr<StreamCallback> callback) : callback_(std::move(callback)) {}
    std::unique_ptr<StreamCallback> callback_;
};

}  // namespace poplar
