#pragma once

#include "Types.hpp"

namespace popef {

struct BlobWriter {
    void close();

    std::ostream &stream;
    int64_t start_, end_;
    bool is_open_ = true;
};

class Writer {
public:
    explicit Writer(std::ostream &stream);
#if DOUBLE_INFERRED
    std::shared_ptr<BlobWriter> createFeedData(const FeedDataInfo &info);
#endif

private:
    std::ostream &stream_;
    std::shared_ptr<BlobWriter> active_;
};

}  // namespace popef
