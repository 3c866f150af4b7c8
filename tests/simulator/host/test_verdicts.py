"""Whole programs get their verdicts from `explainer run`."""

from verdicts import assert_verdict, samples


@samples("verdicts.toml")
def test_a_program_gets_its_verdict(program, tmp_path, capsys):
    assert_verdict(program, tmp_path, capsys)


@samples("libraries.toml", lambda code: "torch" not in code)
def test_a_program_with_another_library_gets_its_verdict(program, tmp_path, capsys):
    assert_verdict(program, tmp_path, capsys)


@samples("host_verdicts.toml")
def test_a_program_with_host_code_gets_its_verdict(program, tmp_path, capsys):
    assert_verdict(program, tmp_path, capsys)


@samples("host_programs.toml")
def test_a_host_program_as_users_write_it_gets_its_verdict(program, tmp_path, capsys):
    assert_verdict(program, tmp_path, capsys)
