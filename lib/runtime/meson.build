# SPDX-License-Identifier: BSD-3-Clause
sources += files(
    'cpus.c',
    'diagnose.c',
    'eal.c',
    'plan.c',
    'plan_file.c',
    'runtime.c',
    'telemetry.c',
    'telemetry_ask.c',
    'telemetry_path.c',
    'telemetry_rds.c',
    'telemetry_report.c',
    'telemetry_smc.c',
)
