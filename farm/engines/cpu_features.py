"""What the processor can multiply quickly, which decides the precision that suits it."""

import os
from dataclasses import dataclass

# oneDNN's names for the limits that its users may set, by what each takes away.
_WITHOUT_VNNI = ("SSE41", "AVX", "AVX2", "AVX512_CORE")
_WITHOUT_BFLOAT16 = (*_WITHOUT_VNNI, "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE_VNNI")
_WITHOUT_AMX = (*_WITHOUT_BFLOAT16, "AVX512_CORE_BF16", "AVX512_CORE_FP16", "AVX10_1_512", "AVX10_2", "AVX10_2_512")


@dataclass(frozen=True, slots=True)
class CpuFeatures:
    int8: bool = False
    """oneDNN's x86 kernels, on which the `int8` precision runs."""
    vnni: bool = False
    """8-bit products in one instruction."""
    bfloat16: bool = False
    """bfloat16 products in one instruction. Without it they are slower than float32's."""
    amx: bool = False
    """Matrix units, with which bfloat16 is about as fast as int8."""


def cpu_features() -> CpuFeatures:
    """Only those that oneDNN may use, so `ONEDNN_MAX_CPU_ISA` can imitate a lesser processor."""
    import torch

    has = torch.cpu.get_capabilities()
    if has["architecture"] != "x86_64" or not torch.backends.mkldnn.is_available():
        return CpuFeatures()
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()
    return CpuFeatures(
        int8=True,
        vnni=bool(has.get("avx512_vnni") or has.get("avx_vnni")) and limit not in _WITHOUT_VNNI,
        bfloat16=bool(has.get("avx512_bf16")) and limit not in _WITHOUT_BFLOAT16,
        # A kernel that is too old, or a sandbox, can refuse the units that the processor lists.
        amx=bool(has.get("amx_bf16")) and limit not in _WITHOUT_AMX and torch.cpu._init_amx(),
    )
