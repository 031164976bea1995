"""IREE's CPU compiler under every op: pip install iree-base-compiler iree-base-runtime."""

import iree.compiler
import iree.runtime

LIMITS = {"*": {"dtype": ["float32", "int32"], "empty_input": False, "empty_output": False}}


def run_stablehlo(module, inputs):
    flatbuffer = iree.compiler.compile_str(
        module,
        input_type="stablehlo",
        target_backends=["llvm-cpu"],
        extra_args=["--iree-llvmcpu-target-cpu=host"],
    )
    program = iree.runtime.load_vm_flatbuffer(flatbuffer, driver="local-sync")
    outputs = program.main(*inputs)
    return [output.to_host() for output in (outputs if isinstance(outputs, tuple) else [outputs])]
