"""Loads programs in Intel's Level Zero driver, and creates every kernel.

    RUNTIME/python level_zero.py DEVICE FILE...

RUNTIME is the folder that `.ci/current-runtime` fills. Each file gets a line of JSON.
"""

import json
import os
import sys
from ctypes import CDLL, Structure, byref, c_char_p, c_size_t, c_uint32, c_void_p
from ctypes import create_string_buffer as buffer_of
from pathlib import Path

from simulated import LIBRARIES, simulate

GPU_ONLY = NATIVE_FORMAT = 1
CONTEXT_DESCRIPTION, MODULE_DESCRIPTION, KERNEL_DESCRIPTION = 0xD, 0x1B, 0x1D

simulate(sys.argv[1])
os.environ["ZE_ENABLE_ALT_DRIVERS"] = f"{LIBRARIES}/libze_intel_gpu.so.1"
ze = CDLL(f"{LIBRARIES}/libze_loader.so.1")


class Module(Structure):
    _fields_ = (
        ("type", c_uint32),
        ("next", c_void_p),
        ("format", c_uint32),
        ("size", c_size_t),
        ("data", c_char_p),
        ("flags", c_char_p),
        ("constants", c_void_p),
    )


class Kernel(Structure):
    _fields_ = (("type", c_uint32), ("next", c_void_p), ("flags", c_uint32), ("name", c_char_p))


def call(name, *arguments):
    if status := getattr(ze, name)(*arguments):
        raise RuntimeError(f"{name}: {status & 0xFFFFFFFF:#x}")


def handle_from(name, *arguments):
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def bytes_from(name, handle):
    size = c_size_t()
    call(name, handle, byref(size), None)
    buffer = buffer_of(size.value)
    call(name, handle, byref(size), buffer)
    return buffer.raw


def create_kernels(module):
    count = c_uint32()
    call("zeModuleGetKernelNames", module, byref(count), None)
    names = (c_char_p * count.value)()
    call("zeModuleGetKernelNames", module, byref(count), names)
    for name in names:
        description = Kernel(KERNEL_DESCRIPTION, None, 0, name)
        call("zeKernelDestroy", handle_from("zeKernelCreate", module, byref(description)))
    return count.value


def load(context, gpu, data):
    module, log = c_void_p(), c_void_p()
    description = Module(MODULE_DESCRIPTION, None, NATIVE_FORMAT, len(data), data, b"")
    try:
        call("zeModuleCreate", context, gpu, byref(description), byref(module), byref(log))
        recompiled = bytes_from("zeModuleGetNativeBinary", module) not in data
        return {"kernels": create_kernels(module), "recompiled": recompiled}
    except RuntimeError as error:
        said = bytes_from("zeModuleBuildLogGetString", log) if log else b""
        return {"error": f"{error} {said.decode(errors='replace')[:300]}"}


def main():
    call("zeInit", GPU_ONLY)
    driver = handle_from("zeDriverGet", byref(c_uint32(1)))
    gpu = handle_from("zeDeviceGet", driver, byref(c_uint32(1)))
    context = handle_from("zeContextCreate", driver, (c_uint32 * 6)(CONTEXT_DESCRIPTION))
    for path in sys.argv[2:]:
        print(json.dumps(load(context, gpu, Path(path).read_bytes())), flush=True)


main()
