// The embedded data, and searching it.

const embedded = (kind) => [...document.querySelectorAll(`[data-kind=${kind}]`)].map((tag) => JSON.parse(tag.text));
const [run] = embedded("run");
const grids = embedded("grid");

// Worst first.
const OUTCOMES = ["failed", "error", "inconclusive", "blocked", "cancelled", "flaky", "passed", "cached", "skipped"];
const isTroubled = (item) => OUTCOMES.indexOf(item.outcome) < OUTCOMES.indexOf("flaky");
const needsAttention = (item) => isTroubled(item) || item.outcome === "flaky";
const worstFirst = (a, b) => OUTCOMES.indexOf(a.outcome) - OUTCOMES.indexOf(b.outcome);

const jobs = new Map(run.jobs.map((job) => [job.id, { ...job, files: [], pictures: [], cases: [] }]));
for (const { job, ...evidence } of embedded("evidence")) Object.assign(jobs.get(job), evidence);
for (const [id, rows] of embedded("cases")) {
  const job = jobs.get(id);
  for (const [title, outcome, seconds, message, details, output, location] of rows) {
    job.cases.push({ job, title, outcome, seconds, message, details, output, location });
  }
}
const tests = OUTCOMES.flatMap((outcome) =>
  [...jobs.values()].flatMap((job) => job.cases.filter((test) => test.outcome === outcome)),
);

// tests/test_a.py::test_b, as the terminal names it, finds tests.test_a.test_b, as JUnit does.
const searchable = (...texts) => texts.join("\n").toLowerCase().replace(/\.py\b/g, "").replace(/::|\//g, ".");

function searchFor(query) {
  const terms = searchable(query).split(/\s+/).filter(Boolean);
  const hasAll = (text) => terms.every((term) => text.includes(term));
  const matcher = (texts) => (item) => !terms.length || hasAll((item.searched ??= searchable(...texts(item))));
  return {
    query,
    active: terms.length > 0,
    text: (...texts) => hasAll(searchable(...texts)),
    job: matcher((job) => [job.id, job.outcome, job.reason, ...job.notes, job.log]),
    test: matcher((test) => [test.title, test.job.id, test.message, test.details, test.location]),
  };
}
