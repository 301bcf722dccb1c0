"""A strict stand-in for `tensorrt`, whose engines run on ONNX Runtime in the fake GPU's memory.

Failures come back as TensorRT's do: None or False, with the reason told to the logger.
"""

import ctypes
import enum
import json
import types
import weakref

import numpy as np
import onnxruntime


def make_tensorrt(gpu, version="10.3.0"):
    """Make the module. Its `_machine` holds what tests set and read."""
    machine = types.SimpleNamespace(builds=[], spoil=None, logger=None, freed=[], on_step=lambda: None)
    machine.spoils = lambda plan: machine.spoil

    def refuses(name):
        if gpu.record(name):
            machine.logger.log(ILogger.Severity.ERROR, f"{name} went wrong")
            return True
        return False

    def register(logger):
        assert machine.logger in (None, logger), "TensorRT keeps the first logger that it is given"
        assert "cudaGetDeviceCount" in gpu.calls, "TensorRT can crash with no driver"
        machine.logger = logger

    def held(thing):
        handle, name = gpu.create("object", None), type(thing).__name__
        weakref.finalize(thing, lambda: (gpu.free("object", handle), machine.freed.append(name)))
        return thing

    class Strict:
        def __setattr__(self, name, value):
            assert name.startswith("_") or hasattr(type(self), name), name
            super().__setattr__(name, value)

    class ILogger:
        Severity = enum.Enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")

    class IProgressMonitor:
        pass

    NetworkDefinitionCreationFlag = enum.IntEnum(
        "NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1 if version.startswith("10.") else 0}
    )
    BuilderFlag = enum.Enum("BuilderFlag", "TF32")
    ExecutionContextAllocationStrategy = enum.Enum("ExecutionContextAllocationStrategy", "USER_MANAGED")
    ProfilingVerbosity = enum.Enum("ProfilingVerbosity", "DETAILED")

    class ITimingCache(Strict):
        def serialize(self):
            return self._data + b"timed;"

    class IOptimizationProfile(Strict):
        def set_shape(self, input, min, opt, max):
            assert input in ("pixels", "expert")
            assert (min[0], min[1:], opt[1:]) == (1, max[1:], max[1:])
            self._max_batch = max[0]

    class IBuilderConfig(Strict):
        profiling_verbosity = progress_monitor = None

        def clear_flag(self, flag):
            assert isinstance(flag, BuilderFlag)

        def add_optimization_profile(self, profile):
            self._max_batch = profile._max_batch
            return -1 if refuses("add_optimization_profile") else 0

        def create_timing_cache(self, serialized_timing_cache):
            cache = ITimingCache()
            cache._data = serialized_timing_cache
            return None if refuses("create_timing_cache") else cache

        def set_timing_cache(self, cache, ignore_mismatch):
            self._timings = cache._data
            return not refuses("set_timing_cache")

    class Builder(Strict):
        def __init__(self, logger):
            register(logger)

        def create_network(self, flags):
            assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
            return types.SimpleNamespace(graph=None)

        def create_builder_config(self):
            return IBuilderConfig()

        def create_optimization_profile(self):
            return IOptimizationProfile()

        def build_serialized_network(self, network, config):
            config.progress_monitor.phase_start("Building engine", None, 1)
            machine.on_step()
            go_on = config.progress_monitor.step_complete("Building engine", 0)
            config.progress_monitor.phase_finish("Building engine")
            if not go_on or refuses("build_serialized_network"):
                return None
            machine.builds.append(config._timings)
            plan = {"graph": network.graph, "max_batch": config._max_batch}
            plan["spoil"] = machine.spoils(plan)
            return json.dumps({**plan, "for": [version, str(gpu.properties)]}).encode()

    class OnnxParser(Strict):
        num_errors = 0

        def __init__(self, network, logger):
            register(logger)
            self._network = network

        def parse_from_file(self, model):
            assert isinstance(model, str)
            self._network.graph = model
            self.num_errors = int(refuses("parse_from_file"))
            return not self.num_errors

        def parse(self, model):
            self._network.graph = {"whole": model.hex()}
            return True

        def get_error(self, index):
            return "In node 7: UNSUPPORTED_NODE"

    class Runtime(Strict):
        def __init__(self, logger):
            register(logger)
            held(self)

        def deserialize_cuda_engine(self, serialized_engine):
            plan = json.loads(serialized_engine)  # as the real one may, it crashes on a damaged engine
            if refuses("deserialize_cuda_engine") or plan["for"] != [version, str(gpu.properties)]:
                return None
            engine = held(ICudaEngine())
            engine._plan, graph = plan, plan["graph"]
            plainly = onnxruntime.SessionOptions()  # which starts several times as soon
            plainly.intra_op_num_threads = 1
            plainly.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            engine._session = onnxruntime.InferenceSession(
                graph if isinstance(graph, str) else bytes.fromhex(graph["whole"]),
                plainly,
                providers=["CPUExecutionProvider"],
            )
            return engine

    class ICudaEngine(Strict):
        device_memory_size_v2 = 1000

        def create_execution_context(self, strategy):
            assert strategy is ExecutionContextAllocationStrategy.USER_MANAGED
            if refuses("create_execution_context"):
                return None
            context = held(IExecutionContext())
            context._plan, context._addresses, context._state = self._plan, {}, {"shape": None, "ran": False}
            context._session = self._session
            return context

    class IExecutionContext(Strict):
        def set_input_shape(self, name, shape):
            if name == "expert":
                return tuple(shape) == self._state["shape"][:1]
            assert name == "pixels"
            if refuses("set_input_shape") or not 1 <= shape[0] <= self._plan["max_batch"]:
                return False
            self._state.update(shape=tuple(shape), ran=False)
            return True

        def set_device_memory(self, memory, size):
            assert ICudaEngine.device_memory_size_v2 <= size <= gpu.get("device", memory)[1]
            self._state["scratch"] = memory

        def get_tensor_shape(self, name):
            assert self._state["shape"], "an output's shape is known only once the input's is set"
            tensors = (*self._session.get_inputs(), *self._session.get_outputs())
            return (self._state["shape"][0], *next(each.shape[1:] for each in tensors if each.name == name))

        def set_tensor_address(self, name, memory):
            assert memory % 256 == 0
            self._addresses[name] = memory
            return not refuses("set_tensor_address")

        def execute_async_v3(self, stream_handle):
            assert gpu.capturing is None or self._state["ran"], "a shape must run once before it is captured"
            if refuses("execute_async_v3"):
                return False
            state, session, spoil = self._state, self._session, self._plan["spoil"]
            shape, addresses = state["shape"], dict(self._addresses)
            state["ran"] = True

            def execute():
                assert state["shape"] == shape, "a CUDA graph is good for one shape"
                assert gpu.get("device", state["scratch"])
                pixels = np.frombuffer(ctypes.string_at(addresses["pixels"], int(np.prod(shape))), np.uint8)
                inputs = {"pixels": pixels.reshape(shape)}
                if len(session.get_inputs()) == 2:
                    inputs["expert"] = np.frombuffer(
                        ctypes.string_at(addresses["expert"], 4 * shape[0]), np.int32
                    )
                outputs = session.run(None, inputs)
                for tensor, values in zip(session.get_outputs(), outputs, strict=True):
                    values = SPOILS[spoil](values)
                    assert values.nbytes <= gpu.get("device", addresses[tensor.name])[1]
                    ctypes.memmove(addresses[tensor.name], values.tobytes(), values.nbytes)

            gpu.enqueue(stream_handle, execute)
            return True

    module = types.ModuleType("tensorrt")
    module.__dict__.update(
        {name: value for name, value in locals().items() if name[0].isupper() and name != "Strict"}
    )
    module.__version__, module._machine = version, machine
    return module


SPOILS = {
    None: lambda values: values,
    "nan": lambda values: values * np.float32("nan"),
    "constant": np.ones_like,
    "drift": lambda values: values * np.float32(1.1),
    "batch": lambda values: values[::-1],
    "four": lambda values: -values if len(values) == 4 else values,
}
