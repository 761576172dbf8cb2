// Shows the trials of one job: its pass rate, the rate of each rule, a strip of the trials, and the chosen trial.

// The job and the trial that the reader has chosen are kept here, so that they survive a change of the search.
const selection = { job: null, trialNumber: null };

const TRIAL_SYMBOLS = { passed: "✓", cached: "✓", flaky: "✓", failed: "✗", error: "!" };
const CONFINEMENT_TEXTS = {
  hidden: "the checkout was hidden from the agent",
  paths_checked: "the checkout was readable, so the paths in the agent's calls were checked",
};
const AGENT_OUTCOME_TEXTS = {
  success: "the agent finished",
  failure: "the agent failed",
  incomplete: "the transcript breaks off",
};
// For each verdict of the comparison with the baseline, worst first: the outcome whose colour it takes, and its text.
const CHANGES = {
  worse: ["failed", "▼ worse"],
  better: ["passed", "▲ better"],
  unknown: ["inconclusive", "not comparable"],
  gone: ["inconclusive", "gone"],
  noise: ["skipped", "within the noise"],
  new: ["skipped", "new"],
  same: ["skipped", "the same"],
};

const sumOf = (items, valueOf) => items.reduce((sum, item) => sum + (valueOf(item) ?? 0), 0);
const tokensOf = ({ usage }) => (usage ? usage.input_tokens + usage.output_tokens : 0);
const changeBadge = ({ verdict }) => badge(...CHANGES[verdict]);
const matchesJobOrTrial = (job, search) => search.matchesJob(job) || job.trial_results.some(search.matchesTrial);
const hasPassed = (item) => ["passed", "cached", "flaky"].includes(item.outcome);
const hasCompleted = (item) => hasPassed(item) || item.outcome === "failed";

// Return what some jobs have cost together. That is only a lower bound if one has used tokens at an unknown price.
function describeTotalCost(jobs) {
  if (jobs.every((job) => job.cost_usd == null)) return "";
  const isPartial = jobs.some((job) => job.cost_usd == null && tokensOf(job) > 0);
  return (isPartial ? "at least " : "") + formatCost(sumOf(jobs, (job) => job.cost_usd));
}

// Return a text such as "12K tokens · $0.04 · 8s" with the mean of some trials, or of a job's only run.
// Trials that broke off would lower the mean, so they count only if none has completed.
function describeUsage(items) {
  const completed = items.filter(hasCompleted);
  const ran = (completed.length > 0 ? completed : items).filter((item) => item.seconds > 0);
  if (ran.length === 0) return "";
  const tokens = formatTokens(sumOf(ran, tokensOf) / ran.length);
  const priced = ran.filter((item) => item.cost_usd != null);
  const cost = priced.length > 0 && formatCost(sumOf(priced, (item) => item.cost_usd) / priced.length);
  const time = formatDuration(sumOf(ran, (item) => item.seconds) / ran.length);
  return [tokens && `${tokens} tokens`, cost, time].filter(Boolean).join(" · ");
}

// Return the URL fragment that makes the page show this job's trials. page.js reads it.
function trialsUrl(job, trial) {
  return `#${new URLSearchParams({ trials: job.id, ...(trial && { trial: trial.number }) })}`;
}

// Return a link to a job's trials. It also works when the address is that of the link already.
function linkToTrials(selector, job, attributes, ...content) {
  const href = trialsUrl(job);
  const click = () => location.hash === href && showTrials(job.id);
  return element(selector, { href, click, ...attributes }, ...content);
}

function trialsLink(job) {
  const text = job.trials ? `Show its ${formatCount(job.trials.total, "trial")}` : "Show its conversation";
  return element("p", {}, linkToTrials("a", job, {}, text));
}

// Return a link to a file of a trial. It goes through the job's folder, which is what TeamCity has as a zip.
function trialFileLink({ job, dir }, path) {
  if (!`${dir}/`.startsWith(`${job.dir}/`)) return fileLink({ dir }, path);
  return fileLink(job, `${dir}/${path}`.slice(job.dir.length + 1), path);
}

// Return a scale from 0 to 100% with the confidence interval as a band, the rate as a dot, and the rate that is needed.
function rateBar({ passed, completed, low, high }, needed) {
  const at = (share) => `left: ${100 * share}%`;
  const parts = completed > 0 && [
    element("span.band", { style: `${at(low)}; width: ${100 * (high - low)}%` }),
    needed != null && element("span.needed", { style: at(needed) }),
    element("span.dot", { style: at(passed / completed) }),
  ];
  return element("span.rate-bar", { "aria-hidden": true }, parts);
}

function describeRate({ passed, completed, percent, interval }) {
  return completed > 0 ? `${percent} · ${passed}/${completed} · 95% CI ${interval}` : "no completed trial";
}

function jobFacts(job) {
  const { usage, trials, rate } = job;
  const tokens = `${formatNumber(usage.input_tokens)} in, ${formatNumber(usage.output_tokens)} out`;
  return factList({
    "Pass rate": rate && describeRate(rate),
    Needed: trials && `${Number((100 * (job.pass_rate ?? 1)).toFixed(2))}%`,
    Inconclusive: trials?.inconclusive > 0 && `${trials.inconclusive} of ${formatCount(trials.total, "trial")}`,
    Tokens: tokensOf(job) > 0 && tokens,
    Cost: formatCost(job.cost_usd),
    Time: job.started != null && formatDuration(sumOf(job.trial_results, (trial) => trial.seconds)),
    Confinement: CONFINEMENT_TEXTS[job.confinement],
  });
}

function ruleRateRow({ name, rate }) {
  let outcome = rate.passed === rate.completed ? "passed" : "failed";
  if (rate.completed === 0) outcome = "inconclusive";
  const bar = element("span", { "data-outcome": outcome }, rateBar(rate));
  return plainRow("rule-rate", [element("span.name", {}, name), bar, element("span.number", {}, describeRate(rate))]);
}

function ruleRates(job) {
  const hasRules = job.trial_results.some((trial) => trial.rules.length > 0 || trial.unlisted_rules);
  const title = `Pass rate of each ${hasRules ? "rule" : "test"}`;
  const rest = job.unlisted_rates > 0 && element("p.faint", {}, `result.json has ${job.unlisted_rates} more.`);
  return withHeading(title, paginatedCard(job.rule_rates, ruleRateRow, 8), rest);
}

function changeLines(change) {
  return element("div", {}, change.lines.map((line) => element("p.prose", {}, line)));
}

// Return the elements that show a job's trials, or its conversation if it is not repeated.
function jobTrials(job, search) {
  const trials = job.trial_results.toSorted((a, b) => worstFirst(a, b) || a.number - b.number);
  const assertionRow = (test) => testRow(test, { showJob: false });
  // The rules say all that the assertions' test cases say. An older run and a live check have only the cases.
  const withRules = new Set(trials.flatMap((trial) => trial.rules.map((rule) => rule.assertion)));
  const cases = job.trials ? [] : job.cases.filter((test) => !withRules.has(assertionName(test))).sort(worstFirst);
  const comparison = job.change && element("div.flex-row.change", {}, changeBadge(job.change), changeLines(job.change));
  return [
    job.reason && !(job.rate && job.outcome === "passed") && element("p.prose", {}, job.reason),
    jobFacts(job),
    comparison && withHeading("Compared with the baseline", comparison),
    job.rule_rates.length > 0 && ruleRates(job),
    cases.length > 0 && withHeading("Assertions", paginatedCard(cases, assertionRow, 10)),
    trials.length > 0 && (job.trials ? trialPicker(trials, search) : trialView(trials[0], search)),
    job.rerun && element("div.flex-row", {}, copyableCommand(job.rerun)),
  ];
}

// Return the name of the assertion that a test case reports, without its class and its matrix cell.
function assertionName({ title, job }) {
  const name = title.replace(/^assertions\./, "");
  return Object.keys(job.matrix).length > 0 ? name.replace(/ \[[^[]*\]$/, "") : name;
}

// Return a strip with a button for each trial, above the chosen trial. The arrow keys move along the strip.
function trialPicker(trials, search) {
  const { job } = trials[0];
  const shown = element("div", {});
  const buttons = trials.map((trial, index) => {
    const label = `Trial ${trial.number}: ${trial.outcome}`;
    const attributes = { "data-outcome": trial.outcome, "aria-label": label, title: label, click: () => choose(index) };
    return element("button", attributes, `${TRIAL_SYMBOLS[trial.outcome] ?? "?"} ${trial.number}`);
  });
  function show(index) {
    for (const [position, button] of buttons.entries()) {
      button.ariaPressed = position === index;
      button.tabIndex = position === index ? 0 : -1;
    }
    shown.replaceChildren(trialView(trials[index], search));
    for (const log of shown.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
  }
  function choose(index) {
    Object.assign(selection, { job, trialNumber: trials[index].number });
    history.replaceState(null, "", trialsUrl(job, trials[index]));
    show(index);
    buttons[index].focus();
  }
  function moveWithKeys(event) {
    const current = buttons.indexOf(event.target);
    const next = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: trials.length - 1 }[event.key];
    if (!trials[next] || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(next);
  }
  const matching = trials.filter(search.matchesTrial);
  const chosen = matching.find((trial) => selection.job === job && trial.number === selection.trialNumber);
  show(trials.indexOf(chosen ?? matching[0] ?? trials[0]));
  const strip = element("div.trial-strip", { role: "toolbar", "aria-label": "Trials", keydown: moveWithKeys }, buttons);
  return element("div.stack", {}, withHeading("Trials, worst first", strip), shown);
}

// Return one trial: its result, its broken rules, its conversation, its log and its files.
function trialView(trial, search) {
  const { job, conversation, files } = trial;
  const { view, marks } = conversationView(trial, search);
  const passedRules = trial.rules.filter((rule) => rule.outcome === "passed" && !isJudge(rule));
  const passedTitle = `${formatCount(passedRules.length + (trial.unlisted_rules ?? 0), "rule")} passed`;
  const buildPassed = () => passedRules.map((rule) => element("p", {}, ruleTitle(rule)));
  const brokenRules = [...marks].filter(([rule]) => rule.outcome !== "passed");
  const isLeftOut = !conversation && files.includes("calls.json");
  const buildLog = () => element("pre.log", { tabindex: 0 }, trial.log);
  // Version 1 of calls.json has no results and no messages, which only the text has.
  const hasOnlyCalls = conversation?.version === 1 && job.transcript;
  const content = [
    trialHeading(trial),
    trial.reason && element("p.prose", {}, trial.reason),
    conversation && brokenRules.length > 0 && element("div.broken-rules", {}, brokenRules.map(jumpToMark)),
    isLeftOut && element("p.faint", {}, "This page lacks the conversation.", seeTranscript(trial)),
    view,
    passedRules.length > 0 && collapsibleCard(passedTitle, () => element("div", {}, buildPassed())),
    trial.unlisted_rules > 0 && element("p.faint", {}, `${passedTitle}.`),
    hasOnlyCalls && collapsibleCard("Transcript, with each call's result", () => textBlock(job.transcript)),
    trial.log && collapsibleCard("End of the log", buildLog, !conversation),
    files.length > 0 && element("div.flex-row", {}, files.map((path) => trialFileLink(trial, path))),
  ];
  return element("div.trial.stack", {}, content);
}

function trialHeading(trial) {
  const { job, conversation } = trial;
  const ending = conversation?.outage ? "ended by an outage" : AGENT_OUTCOME_TEXTS[conversation?.outcome];
  const calls = conversation && `${formatCount(conversation.total, "call")} · ${ending}`;
  if (!job.trials) return calls && element("h4", {}, `Conversation · ${calls}`);
  const facts = element("span.faint", {}, [calls, describeUsage([trial])].filter(Boolean).join(" · "));
  return element("div.flex-row", {}, element("h3", {}, `Trial ${trial.number}`), badge(trial.outcome), facts);
}

// Return a button that names a broken rule, and moves to its mark in the conversation.
function jumpToMark([rule, mark]) {
  function jump() {
    mark.scrollIntoView({ block: "center" });
    mark.focus({ preventScroll: true });
  }
  const place = rule.calls?.length > 0 ? `call ${rule.calls[0]} ↓` : "↓";
  const label = [ruleBadge(rule), " ", ruleTitle(rule), " ", element("span.jump", {}, place)];
  return element("button", { click: jump }, label);
}

// Return a card for a job that is not in the grid of evals, which opens to its trials or its conversation.
function trialsCard(job, search, open) {
  const isSelected = job === selection.job;
  const summary = job.rate ? describeRate(job.rate) : "";
  const cells = [badge(job.outcome), element("span.name", {}, job.id), element("span.number", {}, summary)];
  const row = expandableRow("transcript", cells, () => jobTrials(job, search), open || isSelected);
  return element(isSelected ? "div.card.selected-job" : "div.card", { tabindex: -1 }, row);
}

// Return a section with a card for each of the jobs that match the search, worst first.
function trialsSection(jobs, search) {
  const matches = jobs.filter((job) => !gridJobs.has(job) && matchesJobOrTrial(job, search)).sort(worstFirst);
  const pageSize = Math.max(10, matches.indexOf(selection.job) + 1);
  const renderCard = (job, index) => trialsCard(job, search, index < 2 || job.id === search.query);
  return { total: matches.length, content: paginatedStack(matches, renderCard, pageSize) };
}

const repeatedSection = (search) => trialsSection(allJobs.filter((job) => job.trials), search);

// Show each job that checked a transcript once, and has no agent of its own.
function trajectorySection(search) {
  return trialsSection(allJobs.filter((job) => !job.trials && job.trial_results.length > 0), search);
}
