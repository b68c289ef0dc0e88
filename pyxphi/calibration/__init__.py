"""`pyxphi calibrate`: runs known loads, and finds how the sensors respond to them."""
