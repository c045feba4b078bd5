#include "devices/isolation/worker.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>

namespace gradcheck::isolation {
namespace {

constexpr std::size_t output_tail_bytes = 4096;

class Stopwatch {
  public:
    [[nodiscard]] double seconds() const {
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    }

  private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The reading end, then the writing end.
std::pair<Descriptor, Descriptor> make_pipe() {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe for a worker");
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
    std::vector<char*> pointers;
    for (const std::string& word : words) {
        pointers.push_back(const_cast<char*>(word.c_str()));
    }
    return pointers;
}

std::vector<char*> environment_with(const std::vector<std::string>& settings) {
    std::vector<char*> all = pointers_to(settings);
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
        if (std::none_of(settings.begin(), settings.end(),
                         [name](const std::string& own) { return own.starts_with(name); })) {
            all.push_back(*entry);
        }
    }
    all.push_back(nullptr);
    return all;
}

/// Starts the command in a new process group, with `inherited` as its descriptors 1, 2, and so on.
/// It is exec'd, since a bare fork hangs once OpenMP or CUDA has started.
pid_t spawn(const WorkerCommand& command, const std::vector<int>& inherited) {
    // Copies above the targets, so that placing one cannot overwrite another.
    std::vector<Descriptor> copies;
    for (const int number : inherited) {
        copies.emplace_back(checked(fcntl(number, F_DUPFD_CLOEXEC, 16), "start a worker"));
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    for (std::size_t i = 0; i < copies.size(); ++i) {
        posix_spawn_file_actions_adddup2(&actions, copies[i].get(), static_cast<int>(i) + 1);
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);

    std::vector<char*> arguments = pointers_to(command.arguments);
    arguments.push_back(nullptr);
    pid_t process = 0;
    const int error = posix_spawnp(&process, arguments[0], &actions, &attributes, arguments.data(),
                                   environment_with(command.environment).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        throw Error(fmt::format("cannot run '{}': {}", arguments[0], std::strerror(error)));
    }
    return process;
}

std::string describe_end(int status) {
    if (!WIFSIGNALED(status)) {
        return fmt::format("exited with status {}", WEXITSTATUS(status));
    }
    const int signal = WTERMSIG(status);
    const char* abbreviation = sigabbrev_np(signal);
    if (abbreviation == nullptr) {
        return fmt::format("was killed by signal {}", signal);
    }
    return fmt::format("was killed by SIG{} ({})", abbreviation,
                       signal == SIGKILL ? "as when out of memory" : sigdescr_np(signal));
}

} // namespace

Worker::Worker(const WorkerCommand& command) : command_(&command) {
    std::array<int, 2> ends{};
    checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "connect a worker");
    channel_ = Descriptor(ends[0]);
    const Descriptor far_end(ends[1]);
    // Only a worker that is stuck leaves a message half sent or half read.
    const timeval patience{.tv_sec = 10};
    setsockopt(channel_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(channel_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    auto [printed, printing] = make_pipe();
    auto [watched, held] = make_pipe();
    printed_ = std::move(printed);
    lifeline_ = std::move(held);
    fcntl(printed_.get(), F_SETFL, O_NONBLOCK);

    static_assert(channel_descriptor == 3 && memory_descriptor == 4 && lifeline_descriptor == 5);
    process_ = spawn(command, {printing.get(), printing.get(), far_end.get(), memory.descriptor(),
                               watched.get()});

    // When the pipe's writing end closes, as it does even if this process gets SIGKILL, Linux sends
    // SIGKILL to the worker's whole group. PR_SET_PDEATHSIG would follow one thread, and would
    // spare the worker's children.
    fcntl(watched.get(), F_SETOWN, -process_);
    fcntl(watched.get(), F_SETSIG, SIGKILL);
    fcntl(watched.get(), F_SETFL, O_ASYNC);
}

Worker::~Worker() {
    if (process_ != 0) {
        hang_up();
        linger(1);
        kill_group();
    }
}

void Worker::hang_up() const { shutdown(channel_.get(), SHUT_RDWR); }

DeviceInfo Worker::greeting() {
    const double seconds = command_->timeout > 0 ? command_->timeout + command_->startup : 0;
    return answer<DeviceInfo>("its worker", seconds);
}

void Worker::send(const Message& request, const std::string& activity) {
    if (failure_) {
        std::rethrow_exception(failure_);
    }
    if (!request.send(channel_.get())) {
        report_death(activity);
    }
}

Message Worker::await(const std::string& activity, double seconds) {
    const Stopwatch watch;
    while (true) {
        std::array<pollfd, 2> waiting{{{channel_.get(), POLLIN}, {printed_.get(), POLLIN}}};
        // A child of the worker may hold the channel open after its death, so look now and then.
        poll(waiting.data(), waiting.size(), 50);
        if (waiting[1].revents != 0) {
            capture_output();
        }
        if (waiting[0].revents != 0) {
            break;
        }
        if (has_exited()) {
            report_death(activity);
        }
        if (seconds > 0 && watch.seconds() > seconds) {
            fail(
                fmt::format("{} hung: it timed out after {} s (see --timeout)", activity, seconds));
        }
    }
    std::optional<Message> reply = Message::receive(channel_.get());
    if (!reply) {
        report_death(activity);
    }
    const auto outcome = reply->take<Outcome>();
    if (outcome == Outcome::done) {
        return *std::move(reply);
    }
    const auto message = reply->take<std::string>();
    if (outcome == Outcome::unsupported) {
        throw Unsupported(message);
    }
    if (outcome == Outcome::error) {
        throw Error(message);
    }
    // After an error a GPU's context may be beyond use, so the worker is replaced.
    capture_output();
    output_ += reply->take<std::string>();
    fail(message);
}

void Worker::reject_reply(const std::string& activity) {
    fail(activity + " sent a reply that this version of gradcheck cannot read");
}

bool Worker::is_alive() { return !failure_ && !has_exited(); }

bool Worker::has_exited() const {
    siginfo_t child{};
    // Leaving it unreaped keeps its number, and so its group's, from being reused.
    return waitid(P_PID, process_, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid != 0;
}

bool Worker::capture_output() {
    std::array<char, 65536> buffer; // A full pipe.
    const ssize_t count = read(printed_.get(), buffer.data(), buffer.size());
    if (count == 0) {
        printed_ = Descriptor();
    }
    if (count <= 0) {
        return false;
    }
    if (command_->show_output) {
        std::fwrite(buffer.data(), 1, count, stderr);
    }
    output_.append(buffer.data(), count);
    output_.erase(0, output_.size() - std::min(output_.size(), output_tail_bytes));
    return true;
}

void Worker::linger(double seconds) {
    const Stopwatch watch;
    while (!has_exited() && watch.seconds() < seconds) {
        pollfd waiting{printed_.get(), POLLIN};
        poll(&waiting, 1, 1);
        capture_output();
    }
}

int Worker::kill_group() {
    kill(-process_, SIGKILL);
    kill(process_, SIGKILL); // In case it left its group.
    int status = 0;
    while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
    }
    process_ = 0;
    capture_output();
    return status;
}

void Worker::fail(const std::string& message) {
    if (process_ != 0) {
        kill_group();
    }
    failure_ = std::make_exception_ptr(Crash(message, output_));
    std::rethrow_exception(failure_);
}

void Worker::report_death(const std::string& activity) {
    linger(5);
    if (!has_exited()) {
        fail(activity + " closed its connection to the checker");
    }
    fail(activity + " " + describe_end(kill_group()));
}

} // namespace gradcheck::isolation
