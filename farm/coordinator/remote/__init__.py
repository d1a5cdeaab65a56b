"""Members on other machines: the wire, the links to them, and the driver that waits for them."""
