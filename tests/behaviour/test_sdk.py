"""The SDK's commands and files. What no runtime affects is in tests/local/test_sdk.py."""

from tests.support import sdk_programs


def test_commands_and_files_arrive_intact_and_a_lost_link_is_no_exit_code(laptop):
    sdk_programs.run(laptop, sdk_programs.commands_and_files, laptop.home)
