"""Reading observed slices and long-axis views, beside a heart as built."""
