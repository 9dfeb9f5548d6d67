"""OrganMotion for Python programs. The heart is in `organmotion.api.heart`, which imports torch."""

from organmotion.api.registration import Alignment, register

__all__ = ["Alignment", "register"]
