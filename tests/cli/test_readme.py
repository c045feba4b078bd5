"""The README shows what the program does, and the manual's links lead somewhere."""

import re
import shlex


def blocks(root, language):
    return re.findall(rf"```{language}\n(.*?)```", (root / "README.md").read_text(), re.S)


def test_the_failure_is_the_one_printed(gradcheck):
    command, shown = blocks(gradcheck.root, "console")[0].split("\n", 1)
    assert shown in gradcheck(*shlex.split(command)[2:], status=1, cwd=gradcheck.root).stdout


def test_the_spec_passes(gradcheck):
    (gradcheck.folder / "stem.json").write_text(blocks(gradcheck.root, "json")[0])
    assert gradcheck.report("stem.json")["summary"]["pass"] == 4


def test_every_link_leads_to_a_file_and_every_page_is_listed(gradcheck):
    readme, pages = gradcheck.root / "README.md", sorted((gradcheck.root / "docs").glob("*.md"))
    for page in [readme, *pages]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [page.name for page in pages if f"docs/{page.name}" not in readme.read_text()] == []
