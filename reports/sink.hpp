#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gradcheck::reports {

/// Takes a text piece by piece, so that a long one need not fit in memory.
using Sink = std::function<void(std::string_view)>;

/// All that `write(record, sink)` gives its sink.
template <class Record>
std::string text_of(void (*write)(const Record&, const Sink&), const Record& record) {
    std::string text;
    write(record, [&](std::string_view piece) { text += piece; });
    return text;
}

} // namespace gradcheck::reports
