#pragma once

#include "cases/files/inventory.h"
#include "cases/problem.h"

/// What was not read of a file is named, or refused if it may be something that the problem lacks. Each refusal gives
/// the `--set` that decides it.
namespace losscheck {

/// Refuses a file whose root holds no problem, while one of its groups does.
void refuse_batch_in_group(const Inventory& inventory);

/// Refuses an entry that may be one of the settings that are not among `found`. `op` is null if it is not known.
void refuse_misnamed_settings(const Inventory& inventory, const Attributes& found, const OpSpec* op);

/// Says what the file holds, and which of it might be the input.
[[noreturn]] void refuse_missing_input(const Inventory& inventory, const OpSpec& op, const ArraySpec& input);

/// An output, or an optional input, that the file does not hold under a known name.
struct Absent {
  const ArraySpec* array;
  /// The shapes that it might have been saved in.
  std::vector<Shape> shapes;
};
/// Refuses an entry that may be one of them. With `expects_one_number`, that is how a loss is likely to be stored.
void refuse_misnamed_arrays(const Inventory& inventory, const OpSpec& op, const std::vector<Absent>& absent,
                            bool expects_one_number);

/// One line of bounded length, which starts with the names that look as if they matter. Empty if all was read.
[[nodiscard]] std::string list_unread(const Inventory& inventory);

}  // namespace losscheck
