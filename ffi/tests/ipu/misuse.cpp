// Runs one request on the double, breaking the rule that the second argument names.
#include <cstdio>
#include <model_runtime/SessionUtils.hpp>
#include <thread>

using namespace model_runtime;

void run(const char *path, const std::string &misuse) {
    auto reader = std::make_shared<popef::Reader>();
    reader->parseFile(path);
    const auto model = popef::ModelBuilder(reader).createModel();
    const auto policy = misuse == "no device" ? LaunchPolicy::Deferred : LaunchPolicy::Immediate;
    auto session = std::make_unique<Session>(model, SessionConfig{policy});
    if (misuse == "leak") return void(session.release());

    const auto main = predicate_factory::anchor_callbacks::predProgramFlowMain(model->metadata.programFlow());
    const auto on_timeout = [&](InputRingBuffer *) {
        if (misuse == "destroy") session.reset();
    };
    const size_t capacity = misuse == "overfill" ? 1 : 1000000;
    auto &queues =
        *session->createQueueManager(capacity, on_timeout, std::chrono::milliseconds(1), main, main);
    float a[2] = {2, 2}, b[2] = {3, 3}, sum[2] = {}, gap[2] = {};
    const auto feed = [&] {
        queues.inputQueue("a").enqueue(a, misuse == "wrong size" ? 4 : sizeof a, nullptr);
    };
    const auto flood = [&] {
        while (true) feed();
    };
    if (misuse == "after disconnect") queues.disconnectAll();
    if (misuse == "two threads") std::thread(flood).detach();
    if (misuse == "two threads" || misuse == "overfill") flood();
    if (misuse != "destroy") feed();
    queues.inputQueue("b").enqueue(b, sizeof b, nullptr);
    queues.outputQueue("sum").enqueue(sum, sizeof sum, nullptr);
    queues.outputQueue("gap").enqueue(gap, sizeof gap, [&] {
        if (misuse == "work in a callback") feed();
    });
    if (misuse == "reuse") a[0] = 0;
    if (misuse != "main before load") session->runLoadPrograms();
    session->runMainPrograms();
    std::printf("%g %g\n", sum[0], gap[0]);
}

int main(int, char **arguments) {
    std::set_terminate([] { std::_Exit(1); });
    run(arguments[1], arguments[2]);
}
