"""OrganMotion for Python programs. The heart is in `organmotion.api.heart`, which imports torch."""

from organmotion.api.registration import Alignment, register
from organmotion.api.warp import Warped, chain, warp

__all__ = ["Alignment", "Warped", "chain", "register", "warp"]
