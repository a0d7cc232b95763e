"""Teacher forcing for recurrent decoders."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
from jaxtyping import Array, Float


def unroll(
    module: nn.Module, advance: Callable[[Any, Any, Array], tuple[Any, Array]], carry: Any, x: Float[Array, "B L D"]
) -> Float[Array, "B L H"]:
    """Calls `advance(module, carry, x[:, n])` for each place in turn, and stacks its outputs.

    Flax's RNN scans one cell. Att2Seq's step is a stack of cells, and NETE's two cells and a gate.
    """
    scan = nn.scan(advance, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1)
    return scan(module, carry, x)[1]
