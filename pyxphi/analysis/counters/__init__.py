"""Hardware and software counts, and the figures that follow from them."""
