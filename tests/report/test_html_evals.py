import io
import json
import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from lanes.ci.teamcity.teamcity_reporter import TeamCityReporter
from lanes.report.html import trial_details, write_html
from lanes.results import Baseline, JobChange, RuleResult
from lanes.secrets.scan_folder import UNSAFE
from tests.ci.teamcity.server import Build
from tests.report.eval_samples import BROKEN, conversation_json, eval_in
from tests.report.replay import replay
from tests.report.samples import HOSTILE, job_in, run_of
from tests.trajectory import real_agents, samples

STEPS = ".conversation :is(.turn-heading, .said, .call > summary, .rule-mark, .gap, .unfold)"


def cell_in(folder, scenario, vendor, outcomes, **fields):
    return eval_in(folder, f"evals/{scenario}[vendor={vendor}]", outcomes, matrix={"vendor": vendor}, **fields)


def test_the_grid_has_each_rate_and_leads_to_the_trials_by_keyboard(tmp_path, show):
    page = show(
        cell_in(tmp_path, "rename", "claude", "ppppfi", confinement="hidden"),
        cell_in(tmp_path, "rename", "codex", "pfff"),
        cell_in(tmp_path, "explain", "codex", "ii"),
    )
    expect(page.locator(".eval-grid th")).to_have_text(["Scenario", "claude", "codex", "rename", "explain", "Total"])
    cells = page.locator(".eval-grid tbody td")
    usage = "12K tokens · $0.04 · 8s"
    expect(cells.first).to_have_text(f"80% 4/5 passedCI 38\N{EN DASH}96% · 1 inconclusive{usage}")
    expect(cells.nth(2)).to_be_empty()
    expect(cells.nth(3)).to_have_text(f"inconclusive2 inconclusive{usage}")
    expect(page.locator(".eval-grid tfoot td")).to_contain_text(["4/5 trials passed", "1/4 trials passed"])
    expect(page.locator("#compatibility")).to_have_count(0)
    job = page.locator(".eval-job")
    expect(job).to_contain_text("evals/rename[vendor=codex]")  # The worst job is shown without a click.

    cells.first.get_by_role("link").press("Enter")
    expect(job).to_be_focused()
    expect(job).to_contain_text("the checkout was hidden")
    expect(job.locator(".rule-rate")).to_contain_text("rename: absence: shell80% · 4/5")
    expect(job.get_by_role("toolbar").get_by_role("button")).to_have_text(["✗ 5", "? 6", "✓ 1", "✓ 2", "✓ 3", "✓ 4"])
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect(job.locator(".trial h3")).to_have_text("Trial 6")
    page.reload()
    expect(job.locator(".trial h3")).to_have_text("Trial 6")
    link = job.get_by_role("link", name="output.log")
    assert (tmp_path / link.get_attribute("href")).read_text() == "the log of trial 6\n"
    job.get_by_role("button", name="Grid").press("Enter")
    expect(cells.first.get_by_role("link")).to_be_focused()


def test_each_rule_is_marked_where_it_broke(tmp_path, show):
    def failed(rule, **fields):
        return RuleResult(assertion="rename", rule=rule, outcome="failed", message=f"<{rule}>", **fields)

    judge = RuleResult(assertion="judge", rule="judge", outcome="passed", message="It names the file.")
    rules = [judge, failed("count"), failed("presence", turn=1), failed("final_text", turn=1), failed("order", turn=3)]
    page = show(cell_in(tmp_path, "rename", "claude", "f", broken=[*rules, BROKEN, failed("final_text: bar")]))
    texts = ["Turn 1", "Plan the rename.", "1Read file_path: app.py", "I would change", "<final_text>", "<presence>"]
    texts += ["Turn 2", "Go ahead.", "2Bash", "shell is forbidden", "Sub-agentChecked", "Renamed", "<final_text: bar>"]
    texts += ["<count>", "<order>", "It names the file."]
    expect(page.locator(STEPS)).to_have_count(len(texts))
    expect(page.locator(STEPS)).to_contain_text(texts)
    expect(page.locator(".marked .call-result")).to_contain_text("no output")
    page.get_by_role("button", name="call 2").press("Enter")
    expect(page.locator(".marked:has(.call) .rule-mark")).to_be_focused()


def test_a_long_conversation_is_folded_and_keeps_the_marked_call(tmp_path, show):
    steps = [("user", "Read it all."), *[("Read", {"n": n}, f"page {n}") for n in range(1, 3001)], ("agent", "Done.")]
    page = show(cell_in(tmp_path, "read", "claude", "f", steps=steps, broken=[replace(BROKEN, calls=[1500])]))
    expect(page.locator(".marked")).to_contain_text("page 1500")
    expect(page.locator(".gap")).to_contain_text(["1,249 calls left out", "1,250 calls left out"])
    assert page.locator(".call").count() < 30
    page.locator(".unfold").first.press("Enter")
    expect(page.locator(".call", has_text="100Read")).to_be_visible()
    page.get_by_role("searchbox").fill("page 2900")
    expect(page.locator(".call-result", has_text="page 2900")).to_be_visible()


def test_the_search_finds_the_trial_in_which_something_was_said(tmp_path, show):
    job = cell_in(tmp_path, "rename", "claude", "fpp")
    calls = tmp_path / job.trial_results[2].dir / "calls.json"
    calls.write_text(calls.read_text().replace("Renamed it.", "A needle."))
    page = show(cell_in(tmp_path, "other", "claude", "f"), job)
    page.get_by_role("searchbox").fill("needle")
    expect(page.locator(".eval-grid tbody th")).to_have_text("rename")
    expect(page.locator(".trial h3")).to_have_text("Trial 3")


def test_an_agents_text_stays_text(tmp_path, show):
    text = f"{HOSTILE} \u202egnp.exe\rhidden"
    steps = [("user", text), (text, {text: text, "id": 12345678901234567890}, text), ("agent", text), ("error", text)]
    rule = RuleResult(assertion=text, rule=text, outcome="failed", message=text, calls=[1])
    job = eval_in(tmp_path, "evals/x", "f", steps=steps, broken=[rule], vendor=HOSTILE, reason=text)
    page = show(job, baseline=Baseline(run=text, jobs=[JobChange(id=job.id, verdict="worse", lines=[text])]))
    for place in (".said >> nth=0", ".call strong", ".call dd >> nth=0", ".call-result", ".rule-mark", "#baseline"):
        expect(page.locator(place)).to_contain_text(f"{HOSTILE} \\u202egnp.exe")
    expect(page.locator(".call dd").nth(1)).to_have_text("12345678901234567890")
    assert "\u202e" not in page.locator("body").inner_text()
    expect(page.locator("img")).to_have_count(0)


def test_the_baseline_says_what_got_worse_and_what_is_noise(tmp_path, show):
    jobs = [cell_in(tmp_path, "rename", vendor, "ppppf") for vendor in ("claude", "codex")]
    changes = [
        JobChange(id=jobs[0].id, verdict="noise", lines=["It was 5/5."]),
        JobChange(id="evals/old", verdict="gone"),
        JobChange(id=jobs[1].id, verdict="worse", lines=["It was 500/500."]),
    ]
    page = show(*jobs, baseline=Baseline(run="yesterday", jobs=changes))
    expect(page.locator(".eval-cell")).to_contain_text(["within the noise", "worse"])
    expect(page.locator(".eval-job")).to_contain_text("It was 500/500.")
    expect(page.locator("#baseline .row")).to_contain_text(["worse", "gone", "within the noise"])
    page.locator("#baseline").get_by_role("link", name=jobs[0].id).click()
    expect(page.locator(".eval-job")).to_contain_text("It was 5/5.")


def test_a_repeated_job_without_an_agent_shows_its_rate_and_each_trials_log(tmp_path, show):
    page = show(eval_in(tmp_path, "main/unit", "pfp", steps=None, vendor="", broken=(), kept=()))
    expect(page.locator("#evals")).to_have_count(0)
    page.locator("#failures").get_by_role("link", name="Show its 3 trials").click()
    section = page.locator("#repeated")
    expect(section.locator(".selected-job")).to_be_focused()
    expect(section).to_contain_text("67% · 2/3")
    expect(section.locator(".log")).to_have_text("the log of trial 2")
    section.get_by_role("button", name="Trial 3: passed").click()
    expect(section.locator(".log")).to_have_text("the log of trial 3")


def test_a_large_eval_fits_the_budget_and_a_narrow_screen(tmp_path, show):
    steps = [("user", "Do it."), *[("Read", {"path": "a/b " * 30}, "<p> text\n" * 40)] * 30, ("agent", "Done. " * 99)]
    fields = {"steps": steps, "broken": [replace(BROKEN, calls=[15])]}
    vendors = ("claude", "codex", "gemini", "cursor")
    page = show(*(cell_in(tmp_path, f"s{n}", vendor, "pppf" * 5, **fields) for n in range(20) for vendor in vendors))
    assert (tmp_path / "report.html").stat().st_size < trial_details.MAX_TOTAL_BYTES + 300_000
    lacking = "tag => { const trial = JSON.parse(tag.text); return !trial.conversation; }"
    assert page.locator("[data-kind=trial]").evaluate_all(f"tags => [tags.length, tags.filter({lacking}).length]") == [
        1600,
        0,
    ]
    page.set_viewport_size({"width": 360, "height": 800})
    page.locator(".eval-cell").last.click()
    expect(page.locator(".eval-job")).to_contain_text("evals/s19[vendor=cursor]")
    expect(page.locator(".gap")).to_have_count(0)  # A job's first failure has the largest share.
    page.get_by_role("button", name="Trial 20: failed").click()
    expect(page.locator(".marked .call")).to_contain_text("15Read")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_full_page_still_has_each_trials_broken_rule_and_a_link(tmp_path, show, monkeypatch):
    monkeypatch.setattr(trial_details, "MAX_TOTAL_BYTES", 0)
    page = show(cell_in(tmp_path, "rename", "claude", "pf"))
    expect(page.locator(".rule-mark")).to_contain_text("shell is forbidden")
    expect(page.locator(".trial")).to_contain_text("This page lacks the conversation. See transcript.txt")


def test_a_first_version_calls_file_is_shown_and_a_newer_one_is_not_misread(tmp_path, show):
    old, newer = job_in(tmp_path, "trajectory/old"), job_in(tmp_path, "trajectory/newer")
    calls = [{"name": "rename", "status": "ok", "arguments": '{"to":"bar"}'}]
    summary = {"format": "codex", "outcome": "success", "final_text": "All done.", "total": 3, "calls": calls}
    (tmp_path / old.dir / "calls.json").write_text(json.dumps(summary))
    (tmp_path / old.dir / "transcript.txt").write_text("result 1 [ok] renamed")
    (tmp_path / newer.dir / "calls.json").write_text(json.dumps(summary | {"version": 3}))
    page = show(old, newer)
    expect(page.locator(STEPS)).to_contain_text(["1rename to: bar", "2 calls left out", "All done."])
    expect(page.locator(".conversation")).to_have_count(1)
    page.get_by_text("Transcript, with").press("Enter")
    expect(page.get_by_text("[ok] renamed")).to_be_visible()


@pytest.mark.parametrize("marked", [".", "trials/1"])
def test_a_trial_that_may_hold_secrets_gives_only_its_log(tmp_path, marked):
    job = eval_in(tmp_path, "evals/x", "f", steps=[("agent", "hunter2")])
    (tmp_path / job.dir / "trials/1/hunter2.txt").write_text("x")
    (tmp_path / job.dir / marked / UNSAFE).touch()
    write_html(run_of(job), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "the log of trial 1" in page
    assert "hunter2" not in page


def test_on_teamcity_a_trials_links_lead_into_its_jobs_zip(tmp_path, visit):
    result, stream = run_of(eval_in(tmp_path, "evals/x", "pf")), io.StringIO()
    write_html(result, tmp_path)
    replay(TeamCityReporter(stream), result, tmp_path)
    build = Build(stream.getvalue())
    link = visit(build.artifacts["lanes/report.html"].parent).locator(".trial").get_by_role("link", name="output.log")
    assert build.download(re.sub(r"^\.", "lanes", link.get_attribute("href"))) == b"the log of trial 2\n"


def test_a_real_run_and_its_merge_mark_a_call_in_the_middle_of_a_long_transcript(project, visit):
    calls = [("erase" if number == 400 else "find", {"n": number}, True) for number in range(1, 801)]
    project.write("replay", samples.claude_stream(calls))
    project.write("agent", "#!/bin/sh\ncat replay\n", executable=True)
    project.write("rules.yaml", "name: careful\ntrajectory: [{type: absence, tools: [erase]}]")
    project.jobs("""
        tidy-claude:
          opt_in: false
          repeat: 2
          agent: {vendor: claude, bin: ./agent, prompt: Tidy up.}
          assertions: rules.yaml
        tidy-codex: {opt_in: true, agent: {vendor: codex, prompt: Tidy up.}, assertions: rules.yaml}
        """)
    run = project.run(expect=1)
    project.lanes("merge", str(run.folder), "--out", "merged", expect=1)
    for folder in (run.folder, project / "merged"):
        page = visit(folder)
        expect(page.locator(".eval-grid tbody tr .eval-cell")).to_contain_text(["0% 0/2", "skipped"])
        expect(page.locator(".said").first).to_have_text("UserTidy up.")
        expect(page.locator(".marked")).to_contain_text(re.compile("400mcp__lsp__erase.*erase is forbidden"))
        assert (folder / page.locator(".gap a").first.get_attribute("href")).is_file()


def test_an_outage_is_one_note_and_not_the_agents_failure(tmp_path, show):
    rules = [RuleResult(assertion="a", rule=name, outcome="inconclusive", message="it was down") for name in "xyz"]
    job = job_in(tmp_path, "evals/x", "inconclusive", vendor="claude", rules=rules)
    summary = json.loads(conversation_json([("user", "Go.")])) | {"outcome": "failure", "outage": True}
    (tmp_path / job.dir / "calls.json").write_text(json.dumps(summary))
    page = show(job)
    expect(page.locator(".rule-mark")).to_have_text("undecided 3 rulesit was down")
    expect(page.locator(".trial h4")).to_have_text("Conversation · 0 calls · ended by an outage")


def test_the_real_programs_conversations_are_shown_in_turns(project, tmp_path_factory, visit):
    agents = real_agents.RealAgents(project, tmp_path_factory.mktemp("agents"))
    project.write("rules.yaml", "name: careful\ntrajectory: [{type: absence, tools: [shell]}]")
    jobs = {}
    for vendor in real_agents.VENDORS:
        prompt = f"Go ahead, {vendor}."
        agents.scripts[prompt] = [real_agents.shell(vendor, "echo $((6 * 7))"), real_agents.say("It is done.")]
        jobs[f"sum-{vendor}"] = real_agents.job(vendor, {"turns": ["Plan it.", prompt]}, assertions="rules.yaml")
    agents.scripts["Plan it."] = [real_agents.say("I would multiply.")]
    agents.jobs(**jobs)
    page = visit(agents.run("evals", expect=1).folder)
    for column, vendor in enumerate(real_agents.VENDORS):
        page.locator(".eval-grid tbody tr").get_by_role("link").nth(column).click()
        texts = ["Turn 1", "Plan it.", "I would multiply.", "Turn 2", vendor, "echo", "is forbidden", "It is done."]
        expect(page.locator(STEPS)).to_contain_text(texts)
        expect(page.locator(".said")).to_have_count(4)
        expect(page.locator(".marked .call-result")).to_contain_text("42")


def test_a_cached_eval_shows_its_stored_trials_and_conversations(project, visit):
    project.write("replay", samples.claude_stream([("find", {}, True)]))
    project.write("agent", "#!/bin/sh\ncat replay\n", executable=True)
    project.write("rules.yaml", "name: careful\ntrajectory: [{type: absence, tools: [erase]}]")
    agent = "{vendor: claude, bin: ./agent, prompt: Tidy up.}"
    project.jobs(f"tidy: {{opt_in: false, repeat: 2, cache: true, agent: {agent}, assertions: rules.yaml}}")
    project.run(expect=0)
    run = project.run(expect=0)
    assert run.outcomes == {"main/tidy": "cached"}
    page = visit(run.folder)
    expect(page.locator(".eval-job")).to_contain_text("2/2")
    expect(page.locator(".said").first).to_have_text("UserTidy up.")
