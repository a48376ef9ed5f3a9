#pragma once

#include "Types.hpp"

namespace popef {

struct TensorReader {
    TensorDataInfo info;
};

struct FeedReader {
    FeedDataInfo info;
    std::shared_ptr<std::istream> owner_;
    std::istream &data;
};

class Reader {
public:
    void parseFile(const std::string &path);
    const std::vector<TensorReader> &tensors() const { return tensors_; }
#if DOUBLE_INFERRED
    const std::vector<FeedReader> &feeds() const { return feeds_; }
#endif

private:
    friend class ModelBuilder;
    std::vector<Metadata> metadata_;
    std::vector<std::string> executables_;
    std::vector<TensorReader> tensors_;
    std::vector<FeedReader> feeds_;
};

}  // namespace popef
