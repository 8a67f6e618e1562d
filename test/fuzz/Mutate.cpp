// mutate-syntax SEEDS FIRST COUNT CURRENT: checks numbered mutants of the files in a folder. Each
// is first written to the file CURRENT, so after a crash the culprit is there.
#include "Fuzzing.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <vector>

int main(int argc, char **argv) {
  trace::expect(argc == 5, "usage: mutate-syntax SEEDS FIRST COUNT CURRENT");
  std::vector<std::string> seeds;
  for (const std::filesystem::directory_entry &entry : std::filesystem::directory_iterator(argv[1]))
    std::getline(std::ifstream(entry.path()), seeds.emplace_back(), '\0');
  trace::expect(!seeds.empty(), "there are no seeds");
  std::ranges::sort(seeds);

  const size_t first = std::stoul(argv[2]), count = std::stoul(argv[3]);
  for (size_t number = first; number < first + count; ++number) {
    std::mt19937 random(number);
    std::string text =
        "// mutant " + std::to_string(number) + "\n" + seeds[random() % seeds.size()];
    for (size_t left = 1 + random() % 3; left > 0; --left) {
      const size_t size = text.size();
      text.resize(2 * size + 1024);
      text.resize(LLVMFuzzerCustomMutator(text.data(), size, text.size(), random()));
    }
    std::ofstream(argv[4]) << text;
    LLVMFuzzerTestOneInput(text.data(), text.size());
  }
}
