import re
import subprocess

import pytest


def test_version(gradcheck):
    assert re.fullmatch(r"gradcheck \d+\.\d+\.\d+\n", gradcheck("--version").stdout)


def test_help_states_the_exit_statuses(gradcheck):
    assert "Exit status" in gradcheck("--help").stdout


def test_no_command_is_a_usage_error(gradcheck):
    assert "Usage" in gradcheck(status=2).stderr


def test_a_full_disk_is_an_error(gradcheck):
    with open("/dev/full", "w") as full:
        assert "No space left" in gradcheck("--help", stdout=full, status=2).stderr


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("gradcheck co", "compare completion"),
        ("gradcheck run --ba", "--baseline"),
        ("gradcheck list --ba", ""),
        ("gradcheck run --dtype fp", "fp64 fp32 fp16"),
    ],
)
def test_bash_completes(gradcheck, words, offered):
    script = gradcheck("completion", "bash").stdout
    script += f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _gradcheck; "
    assert subprocess.check_output(["bash", "-c", script + "echo ${COMPREPLY[@]}"], text=True) == (
        offered + "\n"
    )
