"""Runs OpenCL C on the CPU with PoCL, as a reference that shares nothing with the emulator."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_ulong, c_void_p

import numpy as np

from iga_deps import LocalMemory

_CPU = 2
_COPIED_AND_WRITABLE = 1 | 32


class Pocl:
    def __init__(self):
        self.cl = cl = ctypes.CDLL("libOpenCL.so.1")
        for name in ("Context", "CommandQueue", "ProgramWithSource", "Kernel", "Buffer"):
            getattr(cl, f"clCreate{name}").restype = c_void_p
        platforms, count, self.device = (c_void_p * 8)(), c_uint(), c_void_p()
        cl.clGetPlatformIDs(8, platforms, byref(count))
        found = (
            cl.clGetDeviceIDs(c_void_p(each), c_ulong(_CPU), 1, byref(self.device), None) == 0
            for each in platforms[: count.value]
        )
        if not any(found):
            raise OSError("no OpenCL platform has a CPU")
        self.context = self._create("Context", None, 1, byref(self.device), None, None)
        self.queue = self._create("CommandQueue", self.context, self.device, c_ulong(0))

    def _create(self, kind, *arguments):
        status = c_int()
        handle = getattr(self.cl, f"clCreate{kind}")(*arguments, byref(status))
        assert status.value == 0, (kind, status.value)
        return c_void_p(handle)

    def _call(self, name, *arguments):
        status = getattr(self.cl, name)(*arguments)
        assert status == 0, (name, status)

    def run(self, source, name, global_size, local_size, *arguments):
        """Takes the arguments of `iga_deps.run`, and changes the arrays in place as that does."""
        text = c_char_p(source.encode())
        program = self._create("ProgramWithSource", self.context, 1, byref(text), None)
        self._call("clBuildProgram", program, 1, byref(self.device), b"-w", None, None)
        kernel = self._create("Kernel", program, name.encode())
        buffers = [self._bind(kernel, *each) for each in enumerate(arguments)]
        sizes = [(c_size_t * 3)(*np.ravel(each)) for each in (global_size, local_size)]
        launch = kernel, np.size(global_size), None, *sizes
        self._call("clEnqueueNDRangeKernel", self.queue, *launch, 0, None, None)
        for buffer, array in zip(buffers, arguments, strict=True):
            if buffer:
                extent = c_size_t(0), c_size_t(array.nbytes), c_void_p(array.ctypes.data)
                self._call("clEnqueueReadBuffer", self.queue, buffer, 1, *extent, 0, None, None)

    def _bind(self, kernel, number, argument):
        buffer = None
        if isinstance(argument, LocalMemory):
            size, value = argument.size, None
        elif np.ndim(argument):
            extent = c_size_t(argument.nbytes), c_void_p(argument.ctypes.data)
            buffer = self._create("Buffer", self.context, c_ulong(_COPIED_AND_WRITABLE), *extent)
            size, value = ctypes.sizeof(buffer), byref(buffer)
        else:
            size, value = len(bytes(argument.data)), bytes(argument.data)
        self._call("clSetKernelArg", kernel, number, c_size_t(size), value)
        return buffer
