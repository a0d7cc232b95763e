"""Counts what a compiled program holds, from the text of its optimised HLO."""

import math
import re

_ARRAY = re.compile(r"\b(pred|[a-z]+\d+)\[([\d,]*)\](\{[^}]*\})?")
_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(?:, (.*))?$", re.MULTILINE)
_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")
_CALLED = re.compile(r"(?:body|calls|to_apply)=%([^\s,]+)")
# These only name or regroup buffers.
_FREE = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all", "add-dependency")


def _trips(attributes: str) -> int:
    known = re.search(r'"known_trip_count":\{"n":"(\d+)"', attributes)
    return int(known[1]) if known else 1


def _computations(text: str) -> dict[str, str]:
    """Returns each computation's body by its name. The entry is the last."""
    return dict(re.findall(r"^(?:ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL))


def _bytes(shape: str) -> int:
    return sum(
        math.prod(map(int, re.findall(r"\d+", sizes))) * int(re.sub(r"\D", "", dtype) or 8) // 8
        for dtype, sizes, _ in _ARRAY.findall(shape)
    )


def _instructions(body: str) -> list[tuple[str, str, list[str], str]]:
    """Returns the operation, the result's shape, the operands' shapes and the attributes of each instruction."""
    found = _INSTRUCTION.findall(body)
    shapes = {name: shape for name, shape, *_ in found}
    return [
        (operation, shape, [shapes[name] for name in re.findall(r"%([^\s,]+)", operands)], attributes)
        for _, shape, operation, operands, attributes in found
    ]


def collective_bytes(text: str) -> int:
    """Sums the whole arrays that one run exchanges: what is gathered, reduced or permuted, times its loops' trips."""
    computations = _computations(text)

    def count(name: str) -> int:
        total = 0
        for operation, shape, operands, attributes in _instructions(computations[name]):
            if operation.removesuffix("-start") in _COLLECTIVES:
                given = sum(map(_bytes, operands))
                # The result of an asynchronous gather lists its operands too.
                gathered = _bytes(shape) - given * operation.endswith("-start")
                total += gathered if operation.startswith("all-gather") else given
            elif operation in ("while", "call") or operation.endswith("-start"):
                total += _trips(attributes) * sum(map(count, _CALLED.findall(attributes)))
        return total

    return count(list(computations)[-1])


def matrix_kernels(text: str) -> set[str]:
    """Returns the distinct cuBLAS calls and Triton products, each of which a GPU autotunes once."""
    computations, kernels = _computations(text), set()
    for body in computations.values():
        for operation, shape, operands, attributes in _instructions(body):
            if operation == "custom-call" and "__cublas" in attributes:
                kernels.add(f"{operands} -> {shape} {attributes.partition('backend_config=')[2]}")
            elif operation == "fusion" and "kind=kCustom" in attributes:
                fused = _instructions(computations[re.findall(r"calls=%([^\s,]+)", attributes)[0]])
                if "gemm" in attributes.partition("backend_config=")[2] or any(step[0] == "dot" for step in fused):
                    kernels.add(repr([(*step[:3], re.sub(r"metadata=.*|%\S+", "", step[3])) for step in fused]))
    return kernels


def kernel_launches(text: str) -> int:
    """Counts the kernels, copies and library calls that one run starts. A loop of unknown length counts once."""
    computations = _computations(text)

    def count(name: str) -> int:
        total = 0
        for operation, _, _, attributes in _instructions(computations[name]):
            if operation in ("while", "call"):
                total += _trips(attributes) * sum(map(count, _CALLED.findall(attributes)))
            elif operation not in _FREE and not operation.endswith("-done"):
                total += 1
        return total

    return count(list(computations)[-1])
