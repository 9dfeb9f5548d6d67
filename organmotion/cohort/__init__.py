"""One job on many cases."""
