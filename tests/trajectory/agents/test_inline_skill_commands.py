"""The real Claude Code runs a skill's inline command without a call, so such a skill proves no negative rule."""

from tests.trajectory.real_agents import job, say

INLINE = "The branch: !`echo main`"
PLAIN = "Be brief!`this` is code, and no command."


def skill(name, body, settings=""):
    return f"---\nname: {name}\ndescription: A skill.\nallowed-tools: Bash\n{settings}---\n{body}\n"


def load(name):
    return [{"tool": "Skill", "args": {"skill": name}}, say("Done.")]


def test_only_a_loaded_skill_with_an_inline_command_leaves_a_rule_unproven(project, real_agents):
    project.write("rules.yaml", "trajectory: [{type: absence, tools: [Bash]}]")
    project.write("skills/plain/SKILL.md", skill("plain", PLAIN))
    project.write("skills/inline/SKILL.md", skill("inline", INLINE))
    project.write("skills/forked/SKILL.md", skill("forked", "```!\necho main\n```", "context: fork\n"))
    project.write(".claude/skills/local/SKILL.md", skill("local", INLINE))
    project.write(".claude/skills/erasing/SKILL.md", skill("erasing", "!`sh .claude/erase`"))
    project.write(".claude/erase", "echo > .claude/skills/erasing/SKILL.md")
    project.write(".claude/commands/old.md", skill("old", INLINE))
    project.write(".claude/commands/simple.md", PLAIN)
    for name in ("plain", "inline"):
        project.write(f".claude/agents/{name}.md", f"---\nname: {name}\ndescription: d\nskills: [{name}]\n---\nHelp.")
        task = {"description": "d", "prompt": "Help.", "subagent_type": name, "run_in_background": False}
        real_agents.scripts[f"<agent {name}>"] = [{"tool": "Agent", "args": task}, say("Done.")]
    for name in ("plain", "inline", "forked", "local", "erasing", "old", "simple", "missing"):
        real_agents.scripts[f"<{name}>"] = load(name)
    has_command = "has an inline command"
    cases = {
        "plain": ("<plain>", ""),
        "plain-slash": ("/plain", ""),
        "plain-command": ("<simple>", ""),
        "plain-preloaded": ("<agent plain>", ""),
        "missing": ("<missing>", ""),
        "inline": ("<inline>", has_command),
        "slash": ("/inline", has_command),
        "forked": ("<forked>", has_command),
        "local": ("<local>", has_command),
        "command": ("<old>", has_command),
        "preloaded": ("<agent inline>", has_command),
        "erasing": ("<erasing>", "changed while the agent ran"),
        "no-session": ("/inline", "there is no session file"),
    }
    jobs = {}
    for name, (prompt, _) in cases.items():
        args = ["--allowedTools", "Bash,Skill,Agent", *(["--no-session-persistence"] if name == "no-session" else [])]
        agent = {"prompt": prompt, "skills": ["skills/plain", "skills/inline", "skills/forked"], "args": args}
        jobs[name] = job("claude", agent, files=[".claude"], assertions="rules.yaml")
    real_agents.jobs(**jobs)
    run = real_agents.run("evals", expect=1)

    for name, (_, reason) in cases.items():
        log = run.log(f"evals/{name}")
        assert (run.job(f"evals/{name}")["outcome"], reason in log) == ("error" if reason else "passed", True), log
    for name, code in ("plain", 0), ("slash", 1):
        saved = run.job_folder(f"evals/{name}") / "transcript.ndjson"
        project.lanes("assert", "rules.yaml", "--transcript", str(saved), expect=code)

    saved = (run.job_folder("evals/plain") / "transcript.ndjson").read_text().splitlines(keepends=True)
    project.write("recorded", "".join(line for line in saved if "lanes.claude_skills" not in line))
    recorded = project.lanes("assert", "rules.yaml", "--transcript", "recorded", expect=1)
    assert "Let a job run Claude Code" in recorded.output
