#pragma once

#include "checker/oracle/shadow/trace.hpp"

// A check in the caller's own process, where running out of memory would end that process.

namespace gradcheck::python {

/// Throws Error, with the estimate, unless the process can take that many more bytes.
void require_memory(double bytes, std::string_view what);

/// The most that the values of one replay take at once, in fp64.
double bytes_of_replay(const shadowing::Trace& trace);

/// While one lives for a large check, malloc keeps what is freed. Each step of a replay makes a new
/// array, and faulting its pages in again would cost more than the step's arithmetic.
class RetainedHeap {
  public:
    explicit RetainedHeap(double bytes);
    RetainedHeap(const RetainedHeap&) = delete;
    RetainedHeap& operator=(const RetainedHeap&) = delete;
    ~RetainedHeap();

  private:
    bool retains_;
};

} // namespace gradcheck::python
