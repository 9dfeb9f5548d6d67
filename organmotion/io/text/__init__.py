"""Tables and typed values, as users write them."""
