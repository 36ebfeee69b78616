"""TVM's objects that nothing below needs. The modules of `relay` give them their public names."""
