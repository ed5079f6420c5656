import pytest

from wakeline.kernel.types.definition import SkillSpec
from wakeline.kernel.types.errors import SetupError, ToolError
from wakeline.workers.agents.skills import MAX_FILE_CHARACTERS, Skill, load_skills, read_skill_tool

TEXT = "---\nname: refunds\ndescription: Pay money back.\n---\nAsk first.\n\n---\nThen pay in €.\n"
SPEC = SkillSpec("refunds", "Pay money back.", "Ask first.\n\n---\nThen pay in €.")
GREET = Skill("greet", description="Say hello.", instructions="Be brief.")


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "skills/refunds/SKILL.md", TEXT).parent


def test_sources(folder):
    save(folder.parent / "README.md", "Not a skill.")
    save(folder.parent / "shared/notes.md", "Nor this.")
    for source in (folder, str(folder.parent), [folder / "SKILL.md"]):
        assert [skill._spec for skill in load_skills(source)] == [SPEC]
    assert [skill.name for skill in load_skills([GREET, folder])] == ["greet", "refunds"]
    assert load_skills([]) == ()


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        "\ufeff" + TEXT,
        "\n\n" + TEXT + "\n\n",
        TEXT.replace("---\n", "--- \n\n", 2),
        TEXT.replace("name:", "Name:").replace("description:", "DESCRIPTION:"),
        TEXT.replace("Pay money back.", "|\n  Pay money\n  back."),
        TEXT.replace("name: refunds", 'license: MIT\nmetadata:\n  name: other\nname: "refunds"'),
    ],
)
@pytest.mark.parametrize("file_name", ["SKILL.md", "skill.MD"])
def test_files_as_people_save_them(tmp_path, file_name, text):
    save(tmp_path / file_name, text)
    assert load_skills(tmp_path)[0]._spec == SPEC


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Just words.", "must start with"),
        (TEXT.encode("utf-16"), "UTF-8"),
        (TEXT.replace("Pay money", "Use when: money"), "needs quotes"),
        (TEXT.replace("name: refunds\n", ""), "`name: TEXT`"),
        (TEXT.replace("name: refunds", "name: a\nName: b"), "once"),
        (TEXT.replace("Pay money back.", "[a, b]"), "`description: TEXT`"),
        (TEXT.replace("Pay money back.", ""), "description"),
        (TEXT.replace("Pay money back.", "x" * 1025), "1024"),
        (TEXT.replace("refunds", "two words"), "cannot name a skill"),
        (TEXT.partition("Ask")[0], "instructions"),
        pytest.param(TEXT + "x" * MAX_FILE_CHARACTERS, "is over", id="huge"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    path = save(tmp_path / "SKILL.md", content)
    with pytest.raises(SetupError, match=cause) as raised:
        load_skills(tmp_path)
    assert str(path) in str(raised.value)


def test_bad_sources(tmp_path, folder):
    with pytest.raises(SetupError, match="cannot be read"):
        load_skills(tmp_path / "missing")
    with pytest.raises(SetupError, match="holds no skill"):
        load_skills(tmp_path)
    with pytest.raises(SetupError, match="takes Skill objects"):
        load_skills([5])
    with pytest.raises(SetupError, match="Two skills are named `refunds`"):
        load_skills([folder, GREET, Skill("refunds", description="d", instructions="i")])


def test_reading(folder):
    save(folder / "references/policy.md", "30 days.\r\n")
    read_skill = read_skill_tool(load_skills([folder, GREET]))
    assert (read_skill._spec.name, read_skill._spec.effect) == ("read_skill", "read")
    assert read_skill("greet") == "Be brief."
    assert read_skill("refunds").startswith(SPEC.instructions)
    assert read_skill("refunds").endswith(":\n- references/policy.md")
    assert read_skill("refunds", "./references/policy.md") == "30 days.\n"
    with pytest.raises(ToolError, match="The skills are: refunds, greet"):
        read_skill("refund")
    with pytest.raises(ToolError, match="has no files"):
        read_skill("greet", "a.md")


def test_reading_stays_within_the_folder(tmp_path, folder):
    outside = save(tmp_path / "skills/refunds-private/notes.md", "private")
    save(folder / ".env", "private")
    (folder / "link.md").symlink_to(outside)
    (folder / "linked").symlink_to(outside.parent)
    (folder / "loop").symlink_to("loop")
    read_skill = read_skill_tool(load_skills(folder))
    assert read_skill("refunds") == SPEC.instructions
    ways_out = ["../refunds-private/notes.md", str(outside), "link.md", "linked/notes.md", "loop/../link.md"]
    for file in [*ways_out, ".env", "loop", ".", "a\x00", "x" * 5000]:
        with pytest.raises(ToolError):
            read_skill("refunds", file)


def test_a_skill_may_be_linked_into_place(tmp_path, folder):
    save(folder / "notes.md", "Noted.")
    (tmp_path / "linked").symlink_to(folder)
    assert read_skill_tool(load_skills(tmp_path))("refunds", "notes.md") == "Noted."


def test_reads_are_bounded(folder):
    save(folder / "big.txt", "x" * (MAX_FILE_CHARACTERS + 1000))
    save(folder / "logo.png", b"\x89PNG")
    for number in range(300):
        save(folder / f"many/{number}.txt", "")
    read_skill = read_skill_tool(load_skills(folder))
    assert read_skill("refunds", "big.txt").count("x") == MAX_FILE_CHARACTERS
    assert read_skill("refunds").endswith("(and more)")
    with pytest.raises(ToolError, match="not UTF-8"):
        read_skill("refunds", "logo.png")
