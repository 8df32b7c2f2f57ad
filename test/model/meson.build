# SPDX-License-Identifier: BSD-3-Clause

# Link it whole: its functions take the place of the RDMA libraries' own.
device_model = static_library('device-model',
    'completions.c',
    'connections.c',
    'device.c',
    'doorbells.c',
    'entries.c',
    'events.c',
    'execute.c',
    'keys.c',
    'objects.c',
    'queue_pairs.c',
    'receives.c',
    dependencies: card_libraries,
)
model_tests = executable('model-tests', 'card.c', 'cost_test.c', 'model_test.c',
    link_whole: [suites, device_model],
    include_directories: test_includes,
    dependencies: [cunit, rpcdp_internals],
)
test('model', model_tests, timeout: 600)
