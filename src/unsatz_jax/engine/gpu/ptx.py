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
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    builder = binding.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    ptx: str = machine.emit_assembly(module)
    return ptx
