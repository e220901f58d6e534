#pragma once

#include <string>
#include <utility>
#include <vector>

/// Users' text, made safe for each place that it goes.
namespace losscheck {

/// Valid UTF-8 with no control characters but newline and tab: fit for a terminal and for XML.
[[nodiscard]] std::string printable(const std::string& text);
[[nodiscard]] std::string shell_command(const std::vector<std::string>& words);
[[nodiscard]] std::string html_escaped(const std::string& text);
[[nodiscard]] std::string first_line(const std::string& text);
[[nodiscard]] std::string indented(const std::string& lines, int spaces);
/// Two numbers with the digits that it takes to tell them apart, and at least nine.
[[nodiscard]] std::pair<std::string, std::string> with_digits_that_differ(double one, double other);
/// "1 problem", "2 problems"
[[nodiscard]] std::string counted(long long count, const std::string& noun);
/// "a, b, c": the first few, and then how many more there are.
[[nodiscard]] std::string listed(std::vector<std::string> names);

}  // namespace losscheck
