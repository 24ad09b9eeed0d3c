"""LLVM code as PTX, which NVIDIA's driver compiles for the card at hand."""

from functools import cache
from pathlib import Path

from cuda.pathfinder import find_bitcode_lib
from llvmlite import binding

_TRIPLE, _OLDEST_CARD = "nvptx64-nvidia-cuda", "sm_75"


@cache
def _machine() -> binding.TargetMachine:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.set_option("", "--nvptx-fma-level=2")  # fused multiplication and addition, as on the CPU
    return binding.Target.from_triple(_TRIPLE).create_target_machine(_OLDEST_CARD, opt=2, codemodel="default")


def to_ptx(text: str) -> str:
    machine, context = _machine(), binding.create_context()
    module = binding.parse_assembly(text, context)
    library = binding.parse_bitcode(Path(find_bitcode_lib("device")).read_bytes(), context)
    for each in (module, library):
        each.triple, each.data_layout = _TRIPLE, str(machine.target_data)
    module.link_in(library)
    for function in module.functions:
        if function.name != "run" and not function.is_declaration:
            function.linkage = "internal"
    passes = binding.create_new_module_pass_manager()
    # Not a standard pipeline, which would hoist hundreds of addresses out of the loops, and run out of registers.
    passes.add_global_dead_code_eliminate_pass()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    ptx: str = machine.emit_assembly(module)
    return ptx
