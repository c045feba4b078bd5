#pragma once

#include "devices/isolation/isolation.hpp"
#include "devices/isolation/protocol.hpp"
#include "devices/isolation/shared_memory.hpp"

#include <sys/types.h>

#include <exception>
#include <mutex>
#include <string>

namespace gradcheck::isolation {

/// The supervisor's end of one worker process. The worker leads a process group, all of which ends
/// with this object, or with this process however that ends.
class Worker {
  public:
    /// Starts the command, which must outlive this. Throws Error.
    explicit Worker(const WorkerCommand& command);
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    ~Worker();

    /// Waits for the device to open. Throws Error or Crash.
    DeviceInfo greeting();

    /// The reply's contents. `activity` names the request in messages: "the forward pass". Throws
    /// what the device threw, or Crash once the worker has died or has run out of time.
    template <class Answer = void> Answer ask(const Message& request, const std::string& activity) {
        send(request, activity);
        return answer<Answer>(activity, command_->timeout);
    }

    /// Ends the worker, whose reply made no sense, and throws Crash.
    [[noreturn]] void reject_reply(const std::string& activity);

    [[nodiscard]] bool is_alive();
    void forget_output() { output_.clear(); }
    /// Lets the worker start to exit.
    void hang_up() const;

    SharedMemory memory;
    /// Held for a whole request, since a kernel may move to another thread.
    std::mutex mutex;

  private:
    void send(const Message& request, const std::string& activity);
    /// The rest of a reply that says `done`. Throws Garbled too.
    Message await(const std::string& activity, double seconds);

    template <class Answer> Answer answer(const std::string& activity, double seconds) {
        try {
            Message reply = await(activity, seconds);
            if constexpr (!std::is_void_v<Answer>) {
                return reply.take<Answer>();
            }
        } catch (const Garbled&) {
            reject_reply(activity);
        }
    }

    [[nodiscard]] bool has_exited() const;
    /// False if nothing was waiting.
    bool capture_output();
    /// Waits for the worker to exit by itself, capturing what it prints.
    void linger(double seconds);
    /// Ends the process group, and returns the worker's wait status.
    int kill_group();
    [[noreturn]] void fail(const std::string& message);
    [[noreturn]] void report_death(const std::string& activity);

    const WorkerCommand* command_;
    pid_t process_ = 0;
    Descriptor channel_;
    Descriptor printed_;
    Descriptor lifeline_;
    std::string output_;
    std::exception_ptr failure_; ///< Once set, the answer to every request.
};

} // namespace gradcheck::isolation
