"""Loads programs in Intel's OpenCL driver, and creates every kernel. Run it like level_zero.py."""

import json
import os
import sys
from ctypes import CDLL, addressof, byref, c_char_p, c_int, c_size_t, c_uint, c_ulong, c_void_p
from ctypes import create_string_buffer as buffer_of
from pathlib import Path

from simulated import LIBRARIES, simulate

GPU = 4
BINARY_SIZES, BINARIES = 0x1165, 0x1166
MOST_KERNELS = 4096

simulate(sys.argv[1])
os.environ["OCL_ICD_VENDORS"] = f"{LIBRARIES}/intel-opencl/libigdrcl.so"
cl = CDLL(f"{LIBRARIES}/libOpenCL.so.1")
cl.clCreateContext.restype = cl.clCreateProgramWithBinary.restype = c_void_p


def binary_of(program):
    size = c_size_t()
    cl.clGetProgramInfo(program, BINARY_SIZES, c_size_t(8), byref(size), None)
    binary = buffer_of(size.value)
    cl.clGetProgramInfo(program, BINARIES, c_size_t(8), byref(c_void_p(addressof(binary))), None)
    return binary.raw


def load(context, device, data):
    status, count = c_int(), c_uint()
    binary = byref(c_size_t(len(data))), byref(c_char_p(data))
    program = c_void_p(
        cl.clCreateProgramWithBinary(context, 1, byref(device), *binary, None, byref(status))
    )
    kernels = (c_void_p * MOST_KERNELS)()
    failure = (
        status.value
        or cl.clBuildProgram(program, 1, byref(device), b"", None, None)
        or cl.clCreateKernelsInProgram(program, MOST_KERNELS, kernels, byref(count))
    )
    if failure:
        return {"error": f"status {failure}"}
    return {"kernels": count.value, "recompiled": binary_of(program) not in data}


def main():
    platform, device = c_void_p(), c_void_p()
    assert cl.clGetPlatformIDs(1, byref(platform), None) == 0
    assert cl.clGetDeviceIDs(platform, c_ulong(GPU), 1, byref(device), None) == 0
    context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
    for path in sys.argv[2:]:
        print(json.dumps(load(context, device, Path(path).read_bytes())), flush=True)


main()
