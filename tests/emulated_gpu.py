"""A GPU's kernels on this machine's threads: the same LLVM code, with POSIX barriers and the C library's functions."""

import ctypes
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from llvmlite import binding

from unsatz_jax.engine.gpu.launcher import Gpu

_CHANGES = {
    r"^(declare .*llvm\.nvvm|!|target ).*$| addrspace\(\d\)|noalias|ptx_kernel|__nv_": "",
    "addrspacecast ": "bitcast ",
    r'@"run"\(': '@"run"(i32 %thread, ',
    r"call i32 .*sreg\.tid\.x.*": "add i32 %thread, 0",
    r"call i32 .*sreg\.ctaid\.x.*": "add i32 0, 0",
    r"llvm\.nvvm\.": "",
}
_STAND_INS = """
@barrier = global [16 x i64] zeroinitializer
@votes = global i32 0
declare i32 @pthread_barrier_wait(ptr)
declare i32 @pthread_barrier_init(ptr, ptr, i32)
define void @prepare(i32 %threads) {
  call i32 @pthread_barrier_init(ptr @barrier, ptr null, i32 %threads)
  ret void
}
define void @barrier0() {
  call i32 @pthread_barrier_wait(ptr @barrier)
  ret void
}
define i32 @barrier0.or(i32 %flag) {
  atomicrmw or ptr @votes, i32 %flag seq_cst
  call void @barrier0()
  %found = load atomic i32, ptr @votes seq_cst, align 4
  call void @barrier0()
  store atomic i32 0, ptr @votes seq_cst, align 4
  call void @barrier0()
  ret i32 %found
}
"""


@cache
def _engine(text):
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(opt=1)
    module = binding.parse_assembly(text, binding.create_context())
    module.triple = machine.triple
    module.verify()
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


class EmulatedGpu(Gpu):
    launches = 0
    _one_block_at_a_time = threading.Lock()

    @staticmethod
    def assemble(module):
        for pattern, replacement in _CHANGES.items():
            module = re.sub(pattern, replacement, module, flags=re.MULTILINE)
        return module + _STAND_INS

    def run(self, code, inputs, count):
        with self._one_block_at_a_time:
            self.launches += 1
            return self._run(code, inputs, count)

    def _run(self, code, inputs, count):
        engine, inputs = _engine(code.text), [np.ascontiguousarray(x) for x in inputs]
        outputs = [np.empty((count, *shape), dtype) for shape, dtype in code.results]
        arrays = [np.full(code.workspace, 0xFF, np.uint8), *inputs, *outputs]  # NaN wherever nothing was stored
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int32, ctypes.c_int32, *[ctypes.c_void_p] * len(arrays))
        kernel = signature(engine.get_function_address("run"))
        ctypes.CFUNCTYPE(None, ctypes.c_int32)(engine.get_function_address("prepare"))(code.threads)
        with ThreadPoolExecutor(code.threads) as pool:
            for item in range(count):
                calls = [pool.submit(kernel, i, item, *(x.ctypes.data for x in arrays)) for i in range(code.threads)]
                for call in calls:
                    call.result()
        return outputs
