"""The converters of TFLite's operators, a module for each family. Every module here is loaded on first use."""

from relay.frontend.tflite_import.layer import CONVERTERS

CONVERTERS.load_built_ins()
