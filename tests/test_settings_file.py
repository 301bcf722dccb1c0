"""The settings file's switches and limits."""

import argparse

import pytest

from mote_edge.cli import stream
from mote_edge.cli.settings_file import apply_settings


def read(path, text, *words):
    parser, arguments = argparse.ArgumentParser(prog="stream"), argparse.Namespace(words=list(words))
    stream.configure(parser)
    path.write_text(text)
    apply_settings(path, parser, arguments)
    return parser, arguments


def test_a_flag_turns_off_every_switch_that_the_file_turns_on(tmp_path):
    path = tmp_path / "a.toml"
    switches = {
        action.option_strings[0][2:]: action.dest
        for action in read(path, "")[0]._actions
        if action.nargs in (0, "?") and not action.option_strings[0].startswith(("-h", "--no-"))
    }
    assert {"json", "watch", "events-only", "window", "skip-still"} <= set(switches)
    for flag, dest in switches.items():
        assert getattr(read(path, f"{flag} = true")[1], dest), flag
        assert not getattr(read(path, f"{flag} = true", f"--no-{flag}")[1], dest), flag


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("source = " + "[" * 1100 + "]" * 1100, "nested too deeply"),
        ("source = " + "{a = " * 1100 + "1" + "}" * 1100, "nested too deeply"),
        ("a." * 50_000 + "b = 1", "nested too deeply"),
        ("threads = " + "9" * 5000, "more than 20"),
        ("source = 0x" + "f" * 5000, "at most 20 digits"),
        (f"threads = '{'9' * 5000}'", "whole number from 1 to 1,024"),
        ("k" * 100_000 + " = 1", "unknown key"),
        (f"csv = '{'x' * 100_000}'", "at most 20,000 characters"),
        ('csv = "a\\u0000"', "no \\u0000"),
        ("only = [" + "'a'," * 1001 + "]", "at most 1,000 values"),
        ("#" * 300_000, "over 256 kB"),
        ("json =\u00a0true", "no-break space"),
        ("source = \u201c0\u201d", "left double quotation mark"),
        ("```toml\njson = true\n```", "Take out the lines"),
        ("csv = '~/a.csv'", "no home folder"),
    ],
    ids=lambda each: each[:20],
)
def test_a_refusal_is_short_and_names_the_limit_or_the_cause(cli, tmp_path, monkeypatch, text, phrase):
    monkeypatch.setenv("HOME", "/nonexistent")
    (tmp_path / "a.toml").write_text(text)
    result = cli("stream", "--config", tmp_path / "a.toml")
    result.refused(phrase)
    assert len(result.err) < 500


def test_a_typed_number_of_5000_digits(cli):
    cli("stream", "--max-frames", "9" * 5000).refused("not a whole number from 1")


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_any_line_ending(tmp_path, end):
    assert read(tmp_path / "a.toml", f"\ufeff# till{end}steady = 2{end}json = true")[1].steady == 2
