"""Reading and writing files. Nothing else in volseg touches them."""
