"""Values as users type them."""

from organmotion.errors import InputError


def slice_numbers(text: str) -> list[int]:
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"'{text}' is not numbers with commas between, as in 2,4,6.") from None
