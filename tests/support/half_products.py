"""Autocast on a CPU without 16-bit instructions, at the speed of fp32.

PyTorch sums a 16-bit product in fp32 and rounds it once. Where it has no kernel for that it uses
plain loops, which would be most of a parity test's time. Its fp32 kernel gives the same sums.
"""

import contextlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode

PRODUCTS = {torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default}


class WidenedProducts(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation not in PRODUCTS or args[0].dtype.itemsize != 2:
            return operation(*args, **kwargs)
        return operation(*(matrix.float() for matrix in args), **kwargs).to(args[0].dtype)


def quick_half_products(device):
    """Put it round a forward and a backward pass. A GPU keeps its own kernels."""
    return WidenedProducts() if device == "cpu" else contextlib.nullcontext()
