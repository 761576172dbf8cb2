// Loads the run's data from the JSON elements that page.py embeds, and implements the search.

// Return the parsed content of every embedded JSON element of one kind.
function readEmbedded(kind) {
  const tags = [...document.querySelectorAll(`[data-kind=${kind}]`)];
  return tags.map((tag) => JSON.parse(tag.text));
}

const [run] = readEmbedded("run");
const grids = readEmbedded("grid");
const [jobNotes] = readEmbedded("notes");
const [zipsByPath] = readEmbedded("zips"); // Only the copy of the page that is published on TeamCity has this.

// The outcomes are ordered from worst to best. The three functions below take either jobs or tests.
const OUTCOMES = ["failed", "error", "inconclusive", "blocked", "cancelled", "flaky", "passed", "cached", "skipped"];
const isRed = (item) => OUTCOMES.indexOf(item.outcome) < OUTCOMES.indexOf("flaky");
const needsAttention = (item) => isRed(item) || item.outcome === "flaky";
const worstFirst = (a, b) => OUTCOMES.indexOf(a.outcome) - OUTCOMES.indexOf(b.outcome);

// Each job is its entry in result.json, plus the content of its folder and its test cases.
const jobsById = new Map(run.jobs.map((job) => [job.id, { ...job, files: [], images: [], cases: [] }]));
for (const { job: id, ...evidence } of readEmbedded("evidence")) Object.assign(jobsById.get(id), evidence);
for (const [id, rows] of readEmbedded("cases")) {
  const job = jobsById.get(id);
  for (const [title, outcome, seconds, reused, message, details, output, location, cause, origin] of rows) {
    job.cases.push({ job, title, outcome, seconds, reused, message, details, output, location, cause, origin });
  }
}
for (const { job: id, ...rates } of readEmbedded("rates")) Object.assign(jobsById.get(id), rates);
for (const { job: id, result, ...evidence } of readEmbedded("trial")) {
  const job = jobsById.get(id);
  job.trial_results.push({ job, seconds: 0, rules: [], files: [], ...result, ...evidence });
}
for (const change of run.baseline?.jobs ?? []) {
  if (jobsById.has(change.id)) jobsById.get(change.id).change = change;
}
const allJobs = [...jobsById.values()];
const allTests = allJobs.flatMap((job) => job.cases).sort(worstFirst);

// Join the texts and normalize them for searching.
// A search for pytest's tests/test_a.py::test_b thus finds JUnit's tests.test_a.test_b.
function toSearchText(...texts) {
  return texts.join("\n").toLowerCase().replace(/\.py\b/g, "").replace(/::|\//g, ".");
}

// Return predicates that test whether some texts, a job or a test contain every word of the query.
function createSearch(query) {
  const terms = toSearchText(query).split(/\s+/).filter(Boolean);
  const hasAllTerms = (text) => terms.every((term) => text.includes(term));
  function matchesItem(item, textsOf) {
    if (terms.length === 0) return true;
    item.searchText ??= toSearchText(...textsOf(item)); // The search runs on every keystroke, so this is cached.
    return hasAllTerms(item.searchText);
  }
  return {
    query,
    isActive: terms.length > 0,
    matchesText: (...texts) => hasAllTerms(toSearchText(...texts)),
    matchesJob: (job) => matchesItem(job, jobTexts),
    matchesTrial: (trial) => matchesItem(trial, trialTexts),
    matchesTest: (test) => matchesItem(test, testTexts),
  };
}

const hungTestIds = (job) => job.hung_tests.map((test) => test.id);
const jobTexts = (job) => [job.id, job.outcome, job.reason, ...job.notes, ...hungTestIds(job), job.log];
const stepTexts = (step) => [step.text, step.name, step.arguments, step.result];
function trialTexts({ job, reason, rules, log, conversation }) {
  const steps = [...(conversation?.messages ?? []), ...(conversation?.calls ?? [])];
  const ruleTexts = rules.filter((rule) => rule.message).flatMap((rule) => [rule.assertion, rule.rule, rule.message]);
  return [job.id, reason, log, ...ruleTexts, ...steps.flatMap(stepTexts)];
}
const testTexts = (test) => [test.title, test.job.id, test.message, test.details, test.location];
