# SHIM
# ruff: noqa
from exrec_jax.system.signals import Terminated as Preempted
from exrec_jax.system.signals import stop_requests
from exrec_jax.system.signals import stop_with_parent
