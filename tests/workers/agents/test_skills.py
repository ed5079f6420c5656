import re

import pytest

from tests.wakeline.cli.launching import APP, launched
from wakeline.kernel.types.definition import SkillSpec
from wakeline.kernel.types.errors import SetupError, ToolError
from wakeline.workers.agents.skills import Skill, load_skills, read_skill_tool
from wakeline.workers.agents.skills.skill_file import MAX_FILE_CHARACTERS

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
        "<!-- Licence:\n--- MIT -->\n" + TEXT,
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
    ("written", "description"),
    [
        ("Use when: money is owed", None),
        ("Use for this:", None),
        ("[BETA] Pay back", None),
        ("[a, b]", None),
        ("Fixes issue #12 in C# code", None),
        ("#1 way to pay", None),
        ("Fixes € issue\n  #12", "Fixes € issue #12"),
        ("Posts to #pay\nargument-hint: [a] [b]", "Posts to #pay"),
        ("{money} back", None),
        ("*Always* pay", None),
        ("`pay` and @refund", None),
        ('"Refund" or "return"', None),
        ("'Don't wait'", "Don't wait"),
        ('"Say "sorry" first"', 'Say "sorry" first'),
        (r'"Reads C:\data"', r"Reads C:\data"),
        ("Pay back.\n  Use when: owed", "Pay back. Use when: owed"),
        ("\n  Use when: owed", "Use when: owed"),
        ("Pay back, see\nhttps://example.com now", "Pay back, see https://example.com now"),
        (">\n\tPay\n\tback", "Pay back"),
        ("Pay: back\n# A comment", "Pay: back"),
        ("First\ndescription: Second", "First"),
        ('"Pay \\u20ac" # euros\nargument-hint: [order] [why: text]', "Pay €"),
        ("|\n  Use when: owed\nmetadata:\n  description: other\n  tools:\n    - *", "Use when: owed"),
        pytest.param("Pay\nnested: " + "[" * 600, "Pay", id="deep"),
    ],
)
def test_front_matter_that_is_not_strict_yaml_loads_with_a_warning(tmp_path, caplog, written, description):
    path = save(tmp_path / "SKILL.md", TEXT.replace("Pay money back.", written))
    assert load_skills(tmp_path)[0]._spec == SPEC.replace(description=description or written)
    (warning,) = caplog.messages
    assert warning.startswith(f"{path}: Its front matter is read line by line")


@pytest.mark.parametrize(
    ("old", "new", "changes", "cause"),
    [
        pytest.param(
            "Pay money back.", "x" * 1068, {"description": "x" * 1068}, "1068 characters", id="long"
        ),
        ("Pay money back.", "When: owed", {"description": "When: owed"}, "not valid YAML at line 3"),
        ("back.", "back. # In euros", {}, "ends at ` #`"),
        ("back.", "back. # In euros\nargument-hint: [a] [b]", {}, "ends at ` #`"),
        (": ", ":", {}, "needs a space"),
        (": ", ":\u00a0", {}, "needs a space"),
        ("name: refunds\n", "", {}, "no `name`"),
        ("refunds", "", {}, "no `name`"),
        ("refunds", "???", {}, "named `refunds`"),
        ("refunds", "Refunds & Returns", {"name": "refunds-returns"}, "named `refunds-returns`"),
        ("refunds", "shop:refunds", {"name": "shop-refunds"}, "'shop:refunds'"),
        ("refunds", "r" * 65, {"name": "r" * 64}, "1 to 64"),
        (SPEC.instructions, "", {"instructions": SPEC.description}, "no instructions"),
    ],
)
def test_other_slips_load_with_a_warning_of_file_and_cause(folder, caplog, old, new, changes, cause):
    path = save(folder / "SKILL.md", TEXT.replace(old, new))
    assert load_skills(folder)[0]._spec == SPEC.replace(**changes)
    (warning,) = caplog.messages
    assert warning.startswith(f"{path}: ")
    assert cause in warning


def test_a_legal_name_is_kept_whatever_the_folder_is_called(folder, caplog):
    save(folder / "SKILL.md", TEXT.replace("refunds", "Pay_Back"))
    assert (load_skills(folder)[0].name, caplog.messages) == ("Pay_Back", [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Just words.", "must start with"),
        (TEXT.encode("utf-16"), "UTF-8"),
        (TEXT.replace("Pay money back.", ""), "`description: TEXT`"),
        (TEXT.replace("description", "about"), "`description: TEXT`"),
        pytest.param(TEXT + "x" * MAX_FILE_CHARACTERS, "is over", id="huge"),
    ],
)
def test_a_bad_file_is_left_out_of_many_and_refused_alone(tmp_path, folder, caplog, content, cause):
    path = save(folder.parent / "bad/SKILL.md", content)
    assert [skill._spec for skill in load_skills(folder.parent)] == [SPEC]
    (warning,) = caplog.messages
    assert warning.startswith(f"A skill is left out. {path}: ")
    assert cause in warning
    (folder / "SKILL.md").unlink()
    for source in (path, path.parent, folder.parent):
        with pytest.raises(SetupError, match=cause) as raised:
            load_skills([GREET, source])
        assert str(path) in str(raised.value)


def save_skills(root, *folders):
    for each in folders:
        save(root / each / "SKILL.md", TEXT.replace("refunds", each.rpartition("/")[2]))


def names(source):
    return [skill.name for skill in load_skills(source)]


def test_groups_are_searched_by_depth_and_then_by_name(tmp_path, caplog):
    root = tmp_path / "skills"
    save_skills(root, "top", "b/two", "a/one", "a/more/three", "1/2/3/4/5/six", "1/2/3/4/5/6/too-deep")
    save_skills(root, "top/examples/inner", ".git/hidden", "a/node_modules/package", "../outside")
    for name, target in {"a/loop": root, "a/up": tmp_path, "b/again": root / "a", "self": "self"}.items():
        (root / name).symlink_to(target)
    assert names(root) == ["top", "one", "two", "three", "six"]
    assert names([root, root / "b", GREET, root / "a/one"]) == ["top", "two", "greet", "one", "three", "six"]
    assert caplog.messages == []


def test_of_two_with_one_name_the_one_nearer_the_top_is_kept(tmp_path, caplog):
    save_skills(tmp_path, "first/group/pay", "second/pay")
    (skill,) = load_skills([tmp_path / "first", tmp_path / "second"])
    assert skill.path == tmp_path / "second/pay/SKILL.md"
    assert caplog.messages == [
        f"Two skills are named `pay`, in {skill.path} and {tmp_path}/first/group/pay/SKILL.md. "
        "The second is left out."
    ]


def test_a_link_to_a_file_that_is_gone_is_left_out(folder, caplog):
    (folder.parent / "gone").mkdir()
    (folder.parent / "gone/SKILL.md").symlink_to("nowhere")
    assert names(folder.parent) == ["refunds"]
    assert "gone/SKILL.md: It cannot be read" in caplog.text


async def test_a_worker_starts_and_shows_the_warnings(tmp_path, folder, real_url, namespace):
    save(folder / "SKILL.md", TEXT.replace("Pay money back.", "Use when: " + "x" * 1058))
    save(tmp_path / "skills/group/bad/SKILL.md", "Just words.")
    save(tmp_path / "app.py", APP.replace("tools=[work, block]", 'skills="skills"'))
    async with launched(
        tmp_path, "worker", "app.py", "--url", real_url, WAKELINE_NAMESPACE=namespace
    ) as worker:
        await worker.says("Ready on")
    for said in ("refunds/SKILL.md: .*not valid YAML", "refunds/SKILL.md: .*1068", "bad/SKILL.md: It must"):
        assert re.search(f"WARNING .*{said}", worker.output)


def test_bad_sources(tmp_path, folder):
    with pytest.raises(SetupError, match="cannot be read"):
        load_skills(tmp_path / "missing")
    with pytest.raises(SetupError, match="holds no skill"):
        load_skills(save(tmp_path / "notes/README.md", "Not a skill.").parent)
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


@pytest.mark.parametrize("written", ['"Issue #12" # note', "|\n  Issue #12", "'Issue #12'\n#note"])
def test_a_hash_that_yaml_keeps_needs_no_warning(folder, caplog, written):
    save(folder / "SKILL.md", TEXT.replace("Pay money back.", written))
    assert (load_skills(folder)[0].description, caplog.messages) == ("Issue #12", [])


@pytest.mark.parametrize("packages", ["node_modules", "env/site-packages", "__pycache__"])
def test_installed_packages_are_not_listed(folder, packages):
    for number in range(201):
        save(folder / packages / f"{number}.js", "")
    save(folder / "scripts/run.js", "")
    assert read_skill_tool(load_skills(folder))("refunds").endswith(":\n- scripts/run.js")
