"""A strict stand-in for `cuda.bindings.runtime`. `test_fakes.py` holds its names to the real ones.

Work on a stream happens only when the stream is synchronised, so reading too early gives wrong numbers.
"""

import ctypes
import enum
import functools
import itertools
from dataclasses import dataclass


class cudaError_t(enum.IntEnum):
    cudaSuccess = 0
    cudaErrorMemoryAllocation = 2
    cudaErrorInsufficientDriver = 35
    cudaErrorStreamCaptureInvalidated = 901
    cudaErrorUnknown = 999


class cudaMemcpyKind(enum.IntEnum):
    cudaMemcpyHostToDevice = 1
    cudaMemcpyDeviceToHost = 2


class cudaStreamCaptureMode(enum.IntEnum):
    cudaStreamCaptureModeThreadLocal = 1


@dataclass
class cudaDeviceProp:
    name: bytes = b"Orin\0\0\0"
    major: int = 8
    minor: int = 7
    multiProcessorCount: int = 8


class Gpu:
    """The machine behind the fakes, which tests set up and look into."""

    def __init__(self):
        self.properties = cudaDeviceProp()
        self.calls = []
        self.fails = lambda name, index: None
        """Gives an error code for a call that is to fail."""
        self.live = {}
        """Each handle or address that has not been freed, with its kind and content."""
        self.capturing = None
        self.steps = 0
        self.handles = itertools.count(1)

    def record(self, name):
        self.calls.append(name)
        return self.fails(name, len(self.calls) - 1)

    def create(self, kind, content):
        handle = next(self.handles)
        self.live[handle] = (kind, content)
        return handle

    def allocate(self, kind, size):
        assert self.capturing is None
        memory = ctypes.create_string_buffer(b"\xff" * (size + 256))
        address = -(-ctypes.addressof(memory) // 256) * 256
        self.live[address] = (kind, (memory, size))
        return address

    def get(self, kind, handle):
        assert self.live[handle][0] == kind
        return self.live[handle][1]

    def free(self, kind, handle):
        self.get(kind, handle)
        del self.live[handle]

    def enqueue(self, stream, work):
        queue = self.get("stream", stream)
        (queue if self.capturing is None else self.capturing).append(work)


def call(results):
    """Return as the bindings do: a tuple, with the error first."""

    def decorate(method):
        @functools.wraps(method)
        def wrapper(self, *arguments):
            if error := self._gpu.record(method.__name__):
                if method.__name__ == "cudaStreamEndCapture":
                    self._gpu.capturing = None
                return (error, *[None] * results)
            return (cudaError_t.cudaSuccess, method(self, *arguments))[: 1 + results]

        return wrapper

    return decorate


class Runtime:
    cudaError_t = cudaError_t
    cudaMemcpyKind = cudaMemcpyKind
    cudaStreamCaptureMode = cudaStreamCaptureMode
    cudaDeviceProp = cudaDeviceProp
    cudaStreamNonBlocking = 1

    def __init__(self, gpu):
        self._gpu = gpu

    @call(1)
    def cudaGetDeviceCount(self):
        return 1

    @call(1)
    def cudaGetDeviceProperties(self, device):
        return self._gpu.properties

    @call(0)
    def cudaGetLastError(self):
        assert self._gpu.capturing is None

    @call(1)
    def cudaMalloc(self, size):
        return self._gpu.allocate("device", size)

    @call(1)
    def cudaMallocHost(self, size):
        return self._gpu.allocate("pinned", size)

    @call(0)
    def cudaFree(self, devPtr):
        self._gpu.free("device", devPtr)

    @call(0)
    def cudaFreeHost(self, ptr):
        self._gpu.free("pinned", ptr)

    @call(1)
    def cudaStreamCreateWithFlags(self, flags):
        assert flags == self.cudaStreamNonBlocking
        return self._gpu.create("stream", [])

    @call(0)
    def cudaStreamDestroy(self, stream):
        self._gpu.free("stream", stream)

    @call(0)
    def cudaStreamSynchronize(self, stream):
        assert self._gpu.capturing is None
        queue = self._gpu.get("stream", stream)
        while queue:
            queue.pop(0)()
            self._gpu.steps += 1

    @call(0)
    def cudaMemcpyAsync(self, dst, src, count, kind, stream):
        ends = ("device", "pinned") if kind is cudaMemcpyKind.cudaMemcpyHostToDevice else ("pinned", "device")

        def copy():
            assert all(count <= self._gpu.get(*end)[1] for end in zip(ends, (dst, src), strict=True))
            ctypes.memmove(dst, src, count)

        self._gpu.enqueue(stream, copy)

    @call(1)
    def cudaEventCreate(self):
        return self._gpu.create("event", [])

    @call(0)
    def cudaEventRecord(self, event, stream):
        assert self._gpu.capturing is None
        self._gpu.enqueue(stream, lambda: self._gpu.get("event", event).append(self._gpu.steps))

    @call(1)
    def cudaEventElapsedTime(self, start, end):
        """A millisecond for each copy or engine run between the two."""
        (first,), (last,) = (self._gpu.get("event", event) for event in (start, end))
        return float(last - first - 1)

    @call(0)
    def cudaEventDestroy(self, event):
        self._gpu.free("event", event)

    @call(0)
    def cudaStreamBeginCapture(self, stream, mode):
        assert (self._gpu.capturing, self._gpu.get("stream", stream)) == (None, [])
        self._gpu.capturing = []

    @call(1)
    def cudaStreamEndCapture(self, stream):
        assert self._gpu.capturing is not None
        work, self._gpu.capturing = self._gpu.capturing, None
        return self._gpu.create("graph", work)

    @call(1)
    def cudaGraphInstantiate(self, graph, flags):
        return self._gpu.create("executable", self._gpu.get("graph", graph))

    @call(0)
    def cudaGraphLaunch(self, graphExec, stream):
        for work in self._gpu.get("executable", graphExec):
            self._gpu.enqueue(stream, work)

    @call(0)
    def cudaGraphDestroy(self, graph):
        self._gpu.free("graph", graph)

    @call(0)
    def cudaGraphExecDestroy(self, graphExec):
        self._gpu.free("executable", graphExec)
