"""TVM's JSON, as a whole program or as the metadata section of a text."""
