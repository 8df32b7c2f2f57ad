# SPDX-License-Identifier: BSD-3-Clause
suites = static_library('suites',
    has_verbs ? 'card_test.c' : [],
    'api_test.c',
    'conformance_test.c',
    'core_test.c',
    'formats_test.c',
    'raw.c',
    'requester_test.c',
    'responder_test.c',
    'rig.c',
    'run.c',
    'vectors_test.c',
    '../../app/gen/histogram.c',
    c_args: '-DTEST_DATA="@0@"'.format(meson.project_source_root() / 'test/data'),
    include_directories: [test_includes, include_directories('../../app')],
    dependencies: [cunit, rpcdp_internals],
)
unit_tests = executable('unit-tests', 'real_card.c',
    link_whole: suites,
    include_directories: test_includes,
    dependencies: [cunit, rpcdp_internals],
)
test('unit', unit_tests, timeout: 600)
