"""Running an engine: buffers allocated once, its own stream, and a CUDA graph for each size of batch."""

import ctypes
import logging
import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mote_edge.runtime.encoder.backends.runner import EXPERT_INPUT, BackendError, RunnerOptions, in_batches
from mote_edge.runtime.encoder.backends.tensorrt.cuda import Cuda, CudaError
from mote_edge.runtime.encoder.backends.tensorrt.library import TensorRt, holding_interrupts
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Integers, Pixels

log = logging.getLogger(__name__)

_RESTART = "Check the GPU's free memory, and start again."


@dataclass(frozen=True)
class _Buffer:
    """A tensor's room for the largest batch: pinned on the host, and on the GPU."""

    array: NDArray[Any]
    host: int
    device: int


class TensorRtRunner:
    def __init__(
        self, trt: TensorRt, cuda: Cuda, engine: bytes, bundle: BundleGraph, options: RunnerOptions
    ) -> None:
        self.max_batch, self.precision, self._input = options.max_batch, bundle.precision, bundle.input_name
        self._trt, self._cuda = trt, cuda
        self._runtime: Any = None
        self._engine: Any = None
        # By the number of images. A captured graph holds its context's state, so no context changes shape.
        self._contexts: dict[int, Any] = {}
        self._graphs: dict[int, Any] = {}
        self._may_capture, self._closed = True, False
        self._held = ExitStack()
        try:
            with holding_interrupts():
                self._load(engine, bundle)
            self._stream = cuda.call("cudaStreamCreateWithFlags", cuda.api.cudaStreamNonBlocking)
            self._held.callback(self._release, "cudaStreamDestroy", self._stream)
            self._share_scratch()
            self._inputs = {self._input: self._allocate(self._input, np.uint8)}
            if bundle.takes_experts:
                self._inputs[EXPERT_INPUT] = self._allocate(EXPERT_INPUT, np.int32)
            self._outputs = {
                name: self._allocate(own, np.float32) for name, own in bundle.output_names.items()
            }
            self._held.callback(self._release, "cudaStreamSynchronize", self._stream)
        except BaseException:
            self.close()
            raise

    def run(self, pixels: Pixels, experts: Integers | None = None) -> Arrays:
        if self._closed:  # its arrays would point at freed memory
            raise BackendError("this runner is closed. Open a new one.")
        return join_arrays(
            list(map(self._run_batch, in_batches(self._input, pixels, experts, self.max_batch)))
        )

    def time_stages(self, pixels: Pixels) -> dict[str, float]:
        """Events time the plain calls, as they cannot be read from inside a CUDA graph."""
        call, events = self._cuda.call, []
        self.run(pixels)
        with ExitStack() as held:

            def mark() -> None:
                events.append(call("cudaEventCreate"))
                held.callback(self._release, "cudaEventDestroy", events[-1])
                call("cudaEventRecord", events[-1], self._stream)

            self._enqueue(min(len(pixels), self.max_batch), mark)
            call("cudaStreamSynchronize", self._stream)
            times = [call("cudaEventElapsedTime", *pair) for pair in pairwise(events)]
        return dict(zip(("upload", "engine", "download"), times, strict=True))

    def close(self) -> None:
        self._closed = True
        self._held.close()
        while self._graphs:
            self._release("cudaGraphExecDestroy", self._graphs.popitem()[1])
        # TensorRT frees each of these with its last reference, and needs this order.
        self._contexts.clear()
        self._engine = None
        self._runtime = None

    def _load(self, engine: bytes, bundle: BundleGraph) -> None:
        self._trt.forget()
        self._runtime = self._trt.api.Runtime(self._trt.logger)
        self._engine = self._runtime.deserialize_cuda_engine(engine)
        if self._engine is None:
            raise self._trt.failure("load the engine", _RESTART)
        strategy, size = self._trt.api.ExecutionContextAllocationStrategy, bundle.preprocessing.size
        for images in range(1, self.max_batch + 1):
            self._contexts[images] = self._engine.create_execution_context(strategy.USER_MANAGED)
            if self._contexts[images] is None:
                raise self._trt.failure("make room to run the engine", _RESTART)
            shapes: dict[str, tuple[int, ...]] = {bundle.input_name: (images, size, size, 3)}
            shapes |= {EXPERT_INPUT: (images,)} if bundle.takes_experts else {}
            if not all(map(self._contexts[images].set_input_shape, shapes, shapes.values())):
                raise self._trt.failure(f"take a batch of {images}", _RESTART)

    def _share_scratch(self) -> None:
        """The contexts take turns, so they need only one's memory."""
        size = self._engine.device_memory_size_v2
        scratch = self._device_memory(size)
        for images in self._contexts:
            self._contexts[images].set_device_memory(scratch, size)

    def _allocate(self, name: str, dtype: Any) -> _Buffer:
        shape = tuple(self._contexts[self.max_batch].get_tensor_shape(name))
        size = math.prod(shape) * np.dtype(dtype).itemsize
        host = int(self._cuda.call("cudaMallocHost", size))
        self._held.callback(self._release, "cudaFreeHost", host)
        device = self._device_memory(size)
        if not all(self._contexts[images].set_tensor_address(name, device) for images in self._contexts):
            raise self._trt.failure(f"bind {name}", _RESTART)
        array = np.frombuffer((ctypes.c_byte * size).from_address(host), dtype).reshape(shape)
        return _Buffer(array, host, device)

    def _device_memory(self, size: int) -> int:
        address = int(self._cuda.call("cudaMalloc", size))  # aligned to the 256 bytes that TensorRT needs
        self._held.callback(self._release, "cudaFree", address)
        return address

    def _run_batch(self, inputs: Arrays) -> Arrays:
        images = len(inputs[self._input])
        for name, buffer in self._inputs.items():
            buffer.array[:images] = inputs[name]
        if images in self._graphs:
            self._cuda.call("cudaGraphLaunch", self._graphs[images], self._stream)
        else:
            self._enqueue(images)
        self._cuda.call("cudaStreamSynchronize", self._stream)
        outputs = {name: buffer.array[:images].copy() for name, buffer in self._outputs.items()}
        if images not in self._graphs and self._may_capture:  # TensorRT must have run this shape once before
            self._capture(images)
        return outputs

    def _enqueue(self, images: int, mark: Callable[[], None] = lambda: None) -> None:
        kinds = self._cuda.api.cudaMemcpyKind

        def copy(buffer: _Buffer, target: int, origin: int, kind: Any) -> None:
            self._cuda.call(
                "cudaMemcpyAsync", target, origin, buffer.array[:images].nbytes, kind, self._stream
            )

        mark()
        for buffer in self._inputs.values():
            copy(buffer, buffer.device, buffer.host, kinds.cudaMemcpyHostToDevice)
        mark()
        if not self._contexts[images].execute_async_v3(int(self._stream)):
            raise self._trt.failure("run the engine", _RESTART)
        mark()
        for buffer in self._outputs.values():
            copy(buffer, buffer.host, buffer.device, kinds.cudaMemcpyDeviceToHost)
        mark()

    def _capture(self, images: int) -> None:
        """Record the copies and the engine as one launch. Where that fails, go on without."""
        call, graph = self._cuda.call, None
        try:
            call(
                "cudaStreamBeginCapture",
                self._stream,
                self._cuda.api.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal,
            )
            try:
                self._enqueue(images)
            finally:
                graph = call("cudaStreamEndCapture", self._stream)
            self._graphs[images] = call("cudaGraphInstantiate", graph, 0)
        except BackendError as error:
            self._may_capture = False
            log.info("running without a CUDA graph: %s", error)
            with suppress(CudaError):
                call("cudaGetLastError")  # reading it clears it
        finally:
            if graph is not None:
                self._release("cudaGraphDestroy", graph)

    def _release(self, function: str, resource: object) -> None:
        """One failure must neither keep the rest from being freed nor hide the error that led here."""
        try:
            self._cuda.call(function, resource)
        except CudaError as error:
            log.warning("%s failed with %s", function, error.code)
