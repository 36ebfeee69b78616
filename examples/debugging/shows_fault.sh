#!/bin/sh
# Succeeds if the pass changes the results of the program "$1".
relay opt "$1" --plugin "$(dirname "$0")/faulty_pass.py" -p KernelsToHWIO |
  relay compare - --against "$1" --fill random | grep -q "the results differ"
