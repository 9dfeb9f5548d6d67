"""An image's values on a heart's wall, and the scar that they show."""
