// trace_mlir._native: the compiler and the runtime, for Python.
#include "Threads.h"

#include "trace/Compiler/Compiler.h"
#include "trace/Compiler/Describe.h"
#include "trace/Runtime/Cuda.h"
#include "trace/Runtime/Model.h"

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/pybind.h>

#include <pybind11/stl/filesystem.h>

namespace trace {
namespace {

constexpr std::string_view sourceName = "<imported graph>";

/// Engine threads call host functions, and may be the last to hold one.
HostFunction wrap(const py::object &callable) {
  const std::shared_ptr<PyObject> held(callable.inc_ref().ptr(), [](PyObject *object) {
    if (!Py_IsInitialized())
      return;
    const py::gil_scoped_acquire gil;
    Py_DECREF(object);
  });
  return [held](const std::vector<at::Tensor> &operands) {
    const py::gil_scoped_acquire gil;
    const auto result = py::reinterpret_steal<py::object>(
        PyObject_CallObject(held.get(), py::tuple(py::cast(operands)).ptr()));
    if (!result) {
      // The kind of exception that the engine carries across threads unchanged.
      python_error error;
      error.persist();
      throw std::move(error);
    }
    return result.cast<std::vector<at::Tensor>>();
  };
}

/// The same program, whose backwards are compiled as `compileInterruptibly` does it.
std::shared_ptr<const Program> withInterruptibleBackwards(std::shared_ptr<const Program> program) {
  if (!program->autograd)
    return program;
  auto copy = std::make_shared<Program>(*program);
  const auto compile = std::make_shared<const decltype(Autograd::compileBackward)>(
      std::move(copy->autograd->compileBackward));
  copy->autograd->compileBackward = [compile](const BackwardRequest &request) {
    return withInterruptibleBackwards(compileInterruptibly([=] { return (*compile)(request); }));
  };
  return copy;
}

using Values = c10::SmallVector<c10::IValue, 16>;

Values unpack(const py::args &arguments) {
  Values values;
  for (const py::handle argument : arguments) {
    if (THPVariable_Check(argument.ptr())) {
      values.emplace_back(THPVariable_Unpack(argument.ptr()));
      continue;
    }
    TORCH_CHECK_TYPE(PyIndex_Check(argument.ptr()), "argument ", values.size(),
                     " must be a tensor or an integer, but is a ",
                     Py_TYPE(argument.ptr())->tp_name);
    py::detail::make_caster<int64_t> number;
    TORCH_CHECK_VALUE(number.load(argument, /*convert=*/true), "argument ", values.size(),
                      " does not fit in 64 bits");
    values.emplace_back(int64_t(number));
  }
  return values;
}

py::tuple pack(std::vector<at::Tensor> results) {
  py::tuple wrapped(results.size());
  for (size_t index = 0; index < results.size(); ++index)
    wrapped[index] = py::cast(std::move(results[index]));
  return wrapped;
}

/// What Dynamo calls for each step.
struct CompiledGraph {
  Function function;
  /// Passed after the caller's arguments.
  std::vector<at::Tensor> constants;
  /// Takes a reason and the arguments, for a call that compiled code cannot make.
  py::object fallback;

  py::object call(const py::args &arguments) const {
    Values values = unpack(arguments);
    values.append(constants.begin(), constants.end());
    std::vector<at::Tensor> results;
    try {
      const WithoutGil noGil;
      results = function(values);
    } catch (const UnsupportedCall &error) {
      return fallback(error.what(), *arguments);
    }
    return pack(std::move(results));
  }
};

/// The name and the source line of each operator that the program calls, and its text arguments.
using CallSummary = std::tuple<std::string, std::string, std::vector<std::string>>;

void addCalls(const Program &program, std::vector<CallSummary> &calls) {
  for (const Instruction &instruction : program.instructions) {
    const auto *call = std::get_if<Call>(&instruction.action);
    if (!call)
      continue;
    std::vector<std::string> texts;
    for (const CallArgument &argument : call->arguments)
      if (const auto *text = std::get_if<std::string>(&argument.value))
        texts.push_back(*text);
    calls.emplace_back(call->name, instruction.location, std::move(texts));
  }
}

void bindSaving(py::module_ &module) {
  using Op = Formula::Op;
  py::enum_<Op>(module, "Op")
      .value("NUMBER", Op::Number)
      .value("ARGUMENT", Op::Argument)
      .value("STORED", Op::Stored)
      .value("SIZE", Op::Size)
      .value("ADD", Op::Add)
      .value("MULTIPLY", Op::Multiply)
      .value("FLOOR_DIVIDE", Op::FloorDivide)
      .value("LESS", Op::Less)
      .value("EQUAL", Op::Equal);
  py::class_<Formula>(module, "Formula").def(py::init<Op, int64_t, std::vector<Formula>>());
  py::class_<Condition>(module, "Condition").def(py::init<Formula, std::string>());

  py::class_<SavedProgram>(module, "SavedProgram")
      .def(py::init([](const std::string &source, const CompileOptions &options) {
        const WithoutGil noGil;
        return compileInterruptibly([=] { return precompile(source, sourceName, options); });
      }))
      .def_readwrite("arguments", &SavedProgram::arguments)
      .def_readwrite("conditions", &SavedProgram::conditions)
      .def_readwrite("results", &SavedProgram::results)
      .def("calls", [](const SavedProgram &saved) {
        std::vector<CallSummary> calls;
        addCalls(saved.forward, calls);
        for (const Program &backward : saved.backward.programs)
          addCalls(backward, calls);
        return calls;
      });

  module.def("write_model", [](const std::filesystem::path &path, std::string name,
                               unsigned argumentCount, bool returnsOneTensor,
                               const std::vector<std::pair<std::string, at::Tensor>> &tensors,
                               std::vector<SavedProgram> programs) {
    SavedModel model{std::move(name), argumentCount, returnsOneTensor, {}, std::move(programs)};
    for (const auto &[own, tensor] : tensors)
      model.tensors.push_back(store(own, tensor));
    try {
      writeModel(model, path);
    } catch (const std::system_error &error) {
      errno = error.code().value();
      PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
      throw py::error_already_set();
    }
  });

  py::class_<Model>(module, "Model")
      .def(py::init([](const std::filesystem::path &path, std::optional<c10::Device> device) {
        return Model(path, device);
      }))
      .def("parameters", &Model::parameters)
      .def("state_dict",
           [](const Model &model) {
             py::dict state;
             for (const auto &[name, tensor] : model.state())
               state[py::str(name)] = tensor;
             return state;
           })
      .def("__call__", [](const Model &model, const py::args &arguments) -> py::object {
        HANDLE_TH_ERRORS
        const Values values = unpack(arguments);
        std::vector<at::Tensor> results;
        {
          const WithoutGil noGil;
          results = model(values);
        }
        return model.returnsOneTensor() ? py::cast(results.at(0)) : pack(std::move(results));
        END_HANDLE_TH_ERRORS_PYBIND
      });
}

} // namespace
} // namespace trace

PYBIND11_MODULE(_native, module) {
  using namespace trace;
  using ReleaseGil = py::call_guard<WithoutGil>;
  Py_AtExit(stopCompiling);
  py::register_exception<CompileError>(module, "CompileError", PyExc_RuntimeError);
  py::register_exception<LoadError>(module, "LoadError", PyExc_RuntimeError);

  py::class_<CompileOptions>(module, "CompileOptions")
      .def(py::init([](bool cuda, unsigned threads, std::string cpu, std::string passes,
                       bool verify, const std::vector<std::filesystem::path> &plugins,
                       std::optional<int> deviceIndex) {
             CompileOptions options{.device = cuda ? Device::Cuda : Device::Cpu,
                                    .threads = threads,
                                    .cpu = std::move(cpu),
                                    .passes = std::move(passes),
                                    .verify = verify,
                                    .plugins = {plugins.begin(), plugins.end()}};
             if (cuda)
               options.multiprocessors =
                   countMultiprocessors(deviceIndex.value_or(0)).value_or(options.multiprocessors);
             return options;
           }),
           py::kw_only(), py::arg("cuda") = false, py::arg("threads") = 1, py::arg("cpu") = "",
           py::arg("passes") = "", py::arg("verify") = false, py::arg("plugins") = py::tuple(),
           py::arg("device_index") = py::none());
  bindSaving(module);

  py::class_<CompiledGraph>(module, "CompiledGraph")
      .def(py::init([](const std::string &source, const CompileOptions &options,
                       std::vector<at::Tensor> constants,
                       const std::map<std::string, py::object> &callables, py::object fallback,
                       bool cudaGraphs) {
             HostFunctions functions;
             for (const auto &[name, callable] : callables)
               functions[name] = wrap(callable);
             std::shared_ptr<const Program> program;
             {
               const WithoutGil noGil;
               program = withInterruptibleBackwards(
                   compileInterruptibly([=] { return compile(source, sourceName, options); }));
             }
             if (cudaGraphs)
               program = withCudaGraphs(program);
             return CompiledGraph{Function(program, std::move(functions)), std::move(constants),
                                  std::move(fallback)};
           }),
           py::arg("source"), py::arg("options"), py::arg("constants"), py::arg("host_functions"),
           py::arg("fallback"), py::arg("cuda_graphs") = false)
      .def("__call__", [](const CompiledGraph &graph, const py::args &arguments) {
        HANDLE_TH_ERRORS
        return graph.call(arguments);
        END_HANDLE_TH_ERRORS_PYBIND
      });

  module.def(
      "compile_stages",
      [](const std::string &source, const CompileOptions &options) {
        std::vector<std::pair<std::string, std::string>> stages;
        for (Stage &stage : compileInterruptibly([=] { return compileStages(source, options); }))
          stages.emplace_back(std::move(stage.name), std::move(stage.text));
        return stages;
      },
      ReleaseGil());

  py::class_<NativeOperator>(module, "NativeOperator")
      .def_readonly("name", &NativeOperator::name)
      .def_readonly("is_view", &NativeOperator::isView)
      .def_readonly("float_only", &NativeOperator::floatOnly)
      .def_readonly("forward_only", &NativeOperator::forwardOnly);
  module.attr("BEFORE_BACKWARD") = beforeBackward;
  module.def("cache_counts", [] {
    const CacheCounts counts = cacheCounts();
    return std::pair(counts.hits, counts.misses);
  });
  module.def(
      "describe",
      [](const std::string &source, const CompileOptions &options) {
        return compileInterruptibly([=] { return describeAsJson(source, options); });
      },
      ReleaseGil());
  module.def("native_operators", nativeOperators);
  module.def("driver_uses_host_memory", driverUsesHostMemory);
  module.def("empty_buffer_pool", emptyBufferPool);
  // A view keeps the edge until it or its base is updated in place, as it would keep its own.
  module.def("take_history", [](const at::Tensor &alias, const at::Tensor &computed) {
    torch::autograd::impl::set_gradient_edge(alias, torch::autograd::impl::gradient_edge(computed));
  });
}
