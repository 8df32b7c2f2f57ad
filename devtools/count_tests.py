# SPDX-License-Identifier: BSD-3-Clause
"""Prints how many tests passed, failed and were skipped, from pytest's JUnit report."""

import sys
from xml.etree import ElementTree

suite = ElementTree.parse(sys.argv[1]).getroot()[0].attrib
failed = int(suite["failures"]) + int(suite["errors"])
skipped = int(suite["skipped"])
print(int(suite["tests"]) - failed - skipped, failed, skipped)
