# SPDX-License-Identifier: BSD-3-Clause
"""Runs rpcdp beside its peers. devtools/bench builds what it needs and starts this."""
