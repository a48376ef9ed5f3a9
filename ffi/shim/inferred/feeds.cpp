// Feed blobs through the SDK's reader and writer. No public C++ source shows these calls.
#include <algorithm>
#include <istream>
#include <ostream>
#include <popef/Writer.hpp>

#include "../common.hpp"

namespace {

struct FeedFile final : shim::Feeds {
    void read(size_t feed, uint8_t *into, size_t bytes) override {
        if (!reader.feeds().at(feed).data.read(reinterpret_cast<char *>(into), bytes)) {
            throw std::runtime_error("the feed '" + tensors[feed].name + "' ends early");
        }
    }

    popef::Reader reader;
};

// Lets the SDK write into the caller's file.
class Destination final : public std::streambuf {
public:
    explicit Destination(const ipu_feed_io &io) : io(io) {}

private:
    std::streamsize xsputn(const char *data, std::streamsize bytes) override {
        return bytes > 0 && io.write(io.context, reinterpret_cast<const uint8_t *>(data), bytes) ? bytes : 0;
    }

    int_type overflow(int_type character) override {
        if (character == traits_type::eof()) return traits_type::not_eof(character);
        const char byte = traits_type::to_char_type(character);
        return xsputn(&byte, 1) ? character : traits_type::eof();
    }

    pos_type seekoff(off_type offset, std::ios::seekdir origin, std::ios::openmode) override {
        return io.seek(io.context, offset, origin == std::ios::beg ? 0 : origin == std::ios::cur ? 1 : 2);
    }

    pos_type seekpos(pos_type position, std::ios::openmode mode) override {
        return seekoff(position, std::ios::beg, mode);
    }

    const ipu_feed_io &io;
};

popef::FeedDataInfo describe(const ipu_tensor &feed) {
    popef::TensorInfo tensor;
    tensor.setShape(std::vector<int64_t>(feed.shape, feed.shape + feed.rank));
    for (const auto &known : shim::element_types) {
        if (known.onnx == feed.type) tensor.setDataType(known.sdk);
    }
    popef::FeedDataInfo info;
    info.setName(feed.name);
    info.setTensorInfo(tensor);
    info.setNumTensors(feed.count);
    return info;
}

}  // namespace

std::unique_ptr<shim::Feeds> shim::open_feeds(const char *path) {
    auto file = std::make_unique<FeedFile>();
    file->reader.parseFile(path);
    for (const auto &feed : file->reader.feeds()) {
        file->tensors.emplace_back(feed.info.name(), feed.info.tensorInfo()).count = feed.info.numTensors();
    }
    return file;
}

void shim::write_feeds(const ipu_tensor *list, size_t count, const ipu_feed_io &io) {
    Destination destination(io);
    std::ostream stream(&destination);
    std::vector<uint8_t> piece(1 << 20);
    {
        popef::Writer writer(stream);
        for (size_t feed = 0; feed < count; ++feed) {
            const auto info = describe(list[feed]);
            const auto blob = writer.createFeedData(info);
            const uint64_t total = list[feed].count * info.tensorInfo().sizeInBytes();
            for (uint64_t offset = 0; offset < total; offset += piece.size()) {
                const size_t bytes = std::min<uint64_t>(piece.size(), total - offset);
                if (!io.read(io.context, feed, offset, piece.data(), bytes) ||
                    !blob->stream.write(reinterpret_cast<const char *>(piece.data()), bytes)) {
                    throw std::runtime_error("a feed could not be copied");
                }
            }
            blob->close();
        }
    }
    if (!stream.flush()) throw std::runtime_error("the SDK's writer failed");
}
