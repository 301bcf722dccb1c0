"""Running an engine: buffers allocated once, its own stream, and a CUDA graph where one can be captured."""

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

from mote_edge.runtime.backends.runner import BackendError, RunnerOptions
from mote_edge.runtime.backends.tensorrt.cuda import Cuda, CudaError
from mote_edge.runtime.backends.tensorrt.library import TensorRt, holding_interrupts
from mote_edge.runtime.store.bundle import Bundle
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Pixels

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
        self, trt: TensorRt, cuda: Cuda, engine: bytes, bundle: Bundle, options: RunnerOptions
    ) -> None:
        self.max_batch = options.max_batch
        self._trt, self._cuda, self._input_name = trt, cuda, bundle.input_name
        self._size = bundle.preprocessing.size
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        self._graph: Any = None
        self._may_capture, self._closed = True, False
        self._images = 0
        self._held = ExitStack()
        try:
            with holding_interrupts():
                self._load(engine)
            self._stream = cuda.call("cudaStreamCreateWithFlags", cuda.api.cudaStreamNonBlocking)
            self._held.callback(self._release, "cudaStreamDestroy", self._stream)
            self._set_batch(self.max_batch)
            self._input = self._allocate(bundle.input_name, np.uint8)
            self._outputs = {
                name: self._allocate(own, np.float32) for name, own in bundle.output_names.items()
            }
            self._held.callback(self._release, "cudaStreamSynchronize", self._stream)
        except BaseException:
            self.close()
            raise

    def run(self, pixels: Pixels) -> Arrays:
        if self._closed:  # its arrays would point at freed memory
            raise BackendError("this runner is closed. Open a new one.")
        starts = range(0, len(pixels), self.max_batch)
        return join_arrays([self._run_batch(pixels[start : start + self.max_batch]) for start in starts])

    def time_stages(self, pixels: Pixels) -> dict[str, float]:
        """Events time the plain calls, as they cannot be read from inside a CUDA graph."""
        call, events = self._cuda.call, []
        self.run(pixels)
        with ExitStack() as held:

            def mark() -> None:
                events.append(call("cudaEventCreate"))
                held.callback(self._release, "cudaEventDestroy", events[-1])
                call("cudaEventRecord", events[-1], self._stream)

            self._enqueue(mark)
            call("cudaStreamSynchronize", self._stream)
            times = [call("cudaEventElapsedTime", *pair) for pair in pairwise(events)]
        return dict(zip(("upload", "engine", "download"), times, strict=True))

    def close(self) -> None:
        self._closed = True
        self._held.close()
        self._drop_graph()
        # TensorRT frees each of these with its last reference, and needs this order.
        self._context = None
        self._engine = None
        self._runtime = None

    def _load(self, engine: bytes) -> None:
        self._trt.forget()
        self._runtime = self._trt.api.Runtime(self._trt.logger)
        self._engine = self._runtime.deserialize_cuda_engine(engine)
        if self._engine is None:
            raise self._trt.failure("load the engine", _RESTART)
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise self._trt.failure("make room to run the engine", _RESTART)

    def _allocate(self, name: str, dtype: Any) -> _Buffer:
        shape = tuple(self._context.get_tensor_shape(name))
        size = math.prod(shape) * np.dtype(dtype).itemsize
        host = int(self._cuda.call("cudaMallocHost", size))
        self._held.callback(self._release, "cudaFreeHost", host)
        device = int(self._cuda.call("cudaMalloc", size))  # aligned to the 256 bytes that TensorRT needs
        self._held.callback(self._release, "cudaFree", device)
        if not self._context.set_tensor_address(name, device):
            raise self._trt.failure(f"bind {name}", _RESTART)
        array = np.frombuffer((ctypes.c_byte * size).from_address(host), dtype).reshape(shape)
        return _Buffer(array, host, device)

    def _set_batch(self, images: int) -> None:
        self._drop_graph()  # a captured graph holds the old shape
        self._images = 0
        if not self._context.set_input_shape(self._input_name, (images, self._size, self._size, 3)):
            raise self._trt.failure(f"take a batch of {images}", _RESTART)
        self._images = images

    def _run_batch(self, pixels: Pixels) -> Arrays:
        if len(pixels) != self._images:
            self._set_batch(len(pixels))
        self._input.array[: len(pixels)] = pixels
        if self._graph is None:
            self._enqueue()
        else:
            self._cuda.call("cudaGraphLaunch", self._graph, self._stream)
        self._cuda.call("cudaStreamSynchronize", self._stream)
        outputs = {name: buffer.array[: len(pixels)].copy() for name, buffer in self._outputs.items()}
        if self._graph is None and self._may_capture:  # TensorRT must have run this shape once before
            self._capture()
        return outputs

    def _enqueue(self, mark: Callable[[], None] = lambda: None) -> None:
        kinds = self._cuda.api.cudaMemcpyKind
        mark()
        self._copy(self._input, self._input.device, self._input.host, kinds.cudaMemcpyHostToDevice)
        mark()
        if not self._context.execute_async_v3(int(self._stream)):
            raise self._trt.failure("run the engine", _RESTART)
        mark()
        for buffer in self._outputs.values():
            self._copy(buffer, buffer.host, buffer.device, kinds.cudaMemcpyDeviceToHost)
        mark()

    def _copy(self, buffer: _Buffer, target: int, origin: int, kind: Any) -> None:
        self._cuda.call(
            "cudaMemcpyAsync", target, origin, buffer.array[: self._images].nbytes, kind, self._stream
        )

    def _capture(self) -> None:
        """Record the copies and the engine as one launch. Where that fails, go on without."""
        call, graph = self._cuda.call, None
        try:
            call(
                "cudaStreamBeginCapture",
                self._stream,
                self._cuda.api.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal,
            )
            try:
                self._enqueue()
            finally:
                graph = call("cudaStreamEndCapture", self._stream)
            self._graph = call("cudaGraphInstantiate", graph, 0)
        except BackendError as error:
            self._may_capture = False
            log.info("running without a CUDA graph: %s", error)
            with suppress(CudaError):
                call("cudaGetLastError")  # reading it clears it
        finally:
            if graph is not None:
                self._release("cudaGraphDestroy", graph)

    def _drop_graph(self) -> None:
        if self._graph is not None:
            self._release("cudaGraphExecDestroy", self._graph)
            self._graph = None

    def _release(self, function: str, resource: object) -> None:
        """One failure must neither keep the rest from being freed nor hide the error that led here."""
        try:
            self._cuda.call(function, resource)
        except CudaError as error:
            log.warning("%s failed with %s", function, error.code)
