#include "reports/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cases/errors.h"

namespace losscheck {

std::string printable(const std::string& text) {
  // The JSON writer is the UTF-8 validator at hand.
  std::string valid =
      nlohmann::json::parse(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  std::ranges::replace_if(
      valid, [](unsigned char c) { return (c < ' ' && c != '\n' && c != '\t') || c == 0x7f; }, '?');
  return valid;
}

std::string shell_command(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), shell_word);
  return fmt::format("{}", fmt::join(quoted, " "));
}

std::string html_escaped(const std::string& text) {
  constexpr std::string_view special = "&<>\"'`|*_[]\\";  // Markdown's too.
  const std::string plain = printable(text);
  const auto is_in_word = [&](std::size_t i) {
    return i < plain.size() && std::isalnum(static_cast<unsigned char>(plain[i])) != 0;
  };
  std::string escaped;
  for (std::size_t i = 0; i < plain.size(); ++i) {
    const char c = plain[i];
    const bool joins_a_name = c == '_' && i > 0 && is_in_word(i - 1) && is_in_word(i + 1);
    const bool stays = joins_a_name || special.find(c) == std::string_view::npos;
    escaped += stays ? std::string(1, c) : "&#" + std::to_string(c) + ";";
  }
  return escaped;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

std::string indented(const std::string& lines, int spaces) {
  std::string result;
  for (const char c : lines) {
    if (result.empty() || result.back() == '\n') result.append(spaces, ' ');
    result += c;
  }
  return result;
}

std::pair<std::string, std::string> with_digits_that_differ(double one, double other) {
  const auto text = [](double value, int digits) { return fmt::format("{:.{}g}", value, digits); };
  int digits = 9;
  while (digits < 17 && text(one, digits - 1) == text(other, digits - 1)) ++digits;
  return {text(one, digits), text(other, digits)};
}

std::string counted(long long count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string listed(std::vector<std::string> names) {
  constexpr std::size_t most_listed = 6;
  if (names.size() > most_listed) {
    names[most_listed] = fmt::format("and {} more", names.size() - most_listed);
    names.resize(most_listed + 1);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace losscheck
