"""The CUDA runtime, with every return code checked."""

from typing import Any

from mote_edge.runtime.encoder.backends.runner import BackendError, UnavailableError
from mote_edge.runtime.system.extras import install_command, nvidia_extra


class CudaError(BackendError):
    """A CUDA call failed."""

    def __init__(self, function: str, code: str) -> None:
        fix = (
            "Close other programs that use the GPU"
            if code == "cudaErrorMemoryAllocation"
            else "Check the GPU's driver"
        )
        super().__init__(f"{function} failed with {code}. {fix}, and start again.")
        self.code = code


class Cuda:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves visible."""

    def __init__(self) -> None:
        try:
            from cuda.bindings import runtime
        except ImportError as error:
            raise UnavailableError(
                "cuda-bindings is not installed", install_command(nvidia_extra())
            ) from error
        self.api: Any = runtime
        fix = "Install NVIDIA's driver, and check that you may use the GPU (on a Jetson, the `video` group)."
        # Asked first, as TensorRT can crash where there is no driver.
        try:
            devices = self.call("cudaGetDeviceCount")
        except CudaError as error:
            if error.code == "cudaErrorInsufficientDriver":
                fix += " CUDA 13 needs driver 580 or later; docs/device.md has the steps for CUDA 12."
            raise UnavailableError(f"CUDA finds no usable GPU ({error.code})", fix) from error
        except RuntimeError as error:  # some releases raise when they cannot load a library
            raise UnavailableError(f"CUDA cannot start ({str(error).splitlines()[0]})", fix) from error
        if not devices:
            raise UnavailableError("CUDA finds no GPU", fix)

    def call(self, function: str, *arguments: object) -> Any:
        """Call one of the runtime's functions, and give its result, if it has one."""
        status, *results = getattr(self.api, function)(*arguments)
        if status != self.api.cudaError_t.cudaSuccess:
            raise CudaError(function, status.name)
        return results[0] if results else None

    def gpu(self) -> str:
        """Describe the GPU closely enough to tell whose engines it can load."""
        found = self.call("cudaGetDeviceProperties", 0)
        name = found.name.partition(b"\0")[0].decode()
        return f"{name} (compute {found.major}.{found.minor}, {found.multiProcessorCount} multiprocessors)"
