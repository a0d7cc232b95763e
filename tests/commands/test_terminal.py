"""What every command gets from `cli.run`: output that stays text, and a Ctrl+C that counts."""

import gc
import json
import logging
import signal
import subprocess
import sys
import time
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

from exrec_jax.system import cli
from exrec_jax.system.cli import escape_controls
from exrec_jax.system.errors import InputError

HOSTILE = "é\x1b]0;title\x07\x1b[2J\x1b[A\x9b31m\rover\x08\x7f\u202eend"
SHOWN = r"é\u001b]0;title\u0007\u001b[2J\u001b[A\u009b31m\u000dover\u0008\u007f\u202eend"


def run(action, *flags):
    return cli.run(cli.make_parser("verb", None, ""), lambda arguments: action(), flags)


def fail():
    raise InputError(f"bad {HOSTILE}")


@pytest.mark.parametrize(
    "action",
    [
        lambda: print(HOSTILE),
        lambda: print(HOSTILE, file=sys.stderr),
        lambda: logging.getLogger("exrec_jax.any").info("read %s", HOSTILE),
        lambda: list(tqdm(range(2), desc=HOSTILE, ncols=200)),
        fail,
    ],
    ids=["results", "warnings", "logs", "progress", "errors"],
)
def test_control_characters_are_spelt_out(action, capsys):
    run(action)
    printed = "".join(capsys.readouterr())
    assert SHOWN in printed and "\x1b" not in printed


def test_a_wrong_flag_is_echoed_as_text(capsys):
    with pytest.raises(SystemExit):
        run(print, HOSTILE)
    assert SHOWN in capsys.readouterr().err


def test_progress_bars_still_redraw_in_place(capsys):
    run(lambda: [list(tqdm(range(1))) for _ in tqdm(range(1))])
    printed = capsys.readouterr().err
    assert "\r" in printed and "\x1b[A" in printed and "\\u" not in printed


@given(st.text(st.characters(max_codepoint=0xA0) | st.characters(min_codepoint=0x2020, max_codepoint=0x2070)))
def test_escaping_leaves_no_control_and_keeps_the_meaning_of_json(text):
    assert json.loads(escape_controls(json.dumps(text, ensure_ascii=False))) == text
    shown = escape_controls(text).replace("\r\n", "\n")
    assert {char for char in shown if unicodedata.category(char) == "Cc"} <= {"\n", "\t"}


@pytest.fixture
def ctrl_c():
    """A test runner that was started in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("seconds_left", [0, 600])
def test_ctrl_c_during_garbage_collection_stops_the_command(seconds_left, ctrl_c):
    def press(phase, info):
        gc.callbacks.remove(press)
        ctrl_c()

    def work():
        gc.callbacks.append(press)
        gc.collect(0)
        for _ in range(seconds_left * 100):
            time.sleep(0.01)
        reached.append("the end")

    reached = []
    assert run(work) == 130
    assert not (seconds_left and reached)


def test_ctrl_c_that_a_library_turns_into_an_error_is_still_an_interruption(ctrl_c):
    def work():
        try:
            ctrl_c()
        except KeyboardInterrupt as error:
            raise ImportError("initialization failed") from error

    assert run(work) == 130


def test_an_interrupted_command_runs_its_exit_handlers_and_then_skips_the_teardown():
    code = """if True:
        import atexit, os, sys
        from exrec_jax import __main__, compare

        class Compiler:
            def __del__(self, abort=os.abort):
                abort()

        def work(arguments):
            atexit.register(print, "tidied", *arguments.runs)
            raise KeyboardInterrupt

        compiler, compare._compare = Compiler(), work
        sys.exit(__main__.main())
    """
    done = subprocess.run([sys.executable, "-c", code, "compare", "run"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (130, "tidied run\n")
