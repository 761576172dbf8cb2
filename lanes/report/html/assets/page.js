// Builds the header and the navigation bar, and renders the sections again whenever the search changes.
// This script runs last, and its final lines put everything on the page.

const SECTIONS = [
  { id: "evals", title: "Evals", build: evalSection },
  { id: "failures", title: "Failures", build: failuresSection },
  { id: "baseline", title: "Baseline", build: baselineSection },
  { id: "repeated", title: "Repeated jobs", build: repeatedSection },
  { id: "compatibility", title: "Compatibility", build: gridSection },
  { id: "timeline", title: "Timeline", build: timelineSection },
  { id: "trajectories", title: "Trajectories", build: trajectorySection },
  { id: "tests", title: "Tests", build: testSection },
  { id: "coverage", title: "Coverage", build: coverageSection },
  { id: "artifacts", title: "Artifacts", build: artifactSection },
];

// Return the sentence that sums up the run, such as "1 of 5 jobs did not pass".
function headline() {
  if (run.signal) return `The run was stopped by signal ${run.signal}`;
  const failedJobs = run.jobs.filter((job) => isRed(job) && !job.allow_failure);
  if (failedJobs.length > 0) return `${outOfAllJobs(failedJobs.length)} did not pass`;
  if (run.problems.length > 0) return `The run has ${formatCount(run.problems.length, "problem")}`;
  if (coverage?.verdict === "missed") return "Coverage is below its threshold";
  if (run.exit_code) return "The run did not pass";
  const passedJobs = run.jobs.filter((job) => !isRed(job) && job.outcome !== "skipped");
  return `${outOfAllJobs(passedJobs.length)} passed`;
}

// Return a text such as "2 of 5 jobs", or just "5 jobs" if the count is that of all jobs.
function outOfAllJobs(jobCount) {
  const total = formatCount(run.jobs.length, "job");
  return jobCount === run.jobs.length ? total : `${formatNumber(jobCount)} of ${total}`;
}

// Return the list of the run's id, start time, commit and so on.
function runFacts() {
  const { commit, os, shard, narrowed } = run.scope;
  const facts = {
    Run: run.id,
    Started: new Date(run.started * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    Took: formatDuration(run.seconds),
    Commit: commit.slice(0, 10),
    System: os,
    Shard: shard?.join("/"),
    "Narrowed by": narrowed.join(" "),
    Baseline: run.baseline?.run,
    Tokens: formatTokens(sumOf(run.jobs, tokensOf)),
    Cost: describeTotalCost(run.jobs),
    "Exit code": `${run.exit_code}`,
  };
  return factList(facts);
}

// Return a bar that is divided among the outcomes by their counts, below its legend. Return null if all counts are 0.
// `counts.reused` is only in the legend, because those tests are also counted under their outcomes.
function outcomeMeter(noun, counts) {
  let total = 0;
  const legendItems = [];
  const segments = [];
  for (const outcome of OUTCOMES) {
    const count = counts[outcome];
    if (!count) continue;
    total += count;
    const label = outcome === "error" ? formatCount(count, "error") : `${formatNumber(count)} ${outcome}`;
    legendItems.push(element("span.legend-item", { "data-outcome": outcome }, label));
    segments.push(element("span", { "data-outcome": outcome, style: `flex: ${count}` }));
  }
  if (total === 0) return null;
  if (counts.reused) legendItems.unshift(element("span.faint", {}, `(${formatNumber(counts.reused)} reused)`));
  const legend = element("div.flex-row", {}, element("strong", {}, formatCount(total, noun)), legendItems);
  return element("div", {}, legend, element("div.meter", {}, segments));
}

const noteParagraph = (note) => element("p.prose.faint", {}, note);

function pageHeader() {
  const jobCounts = {};
  for (const job of run.jobs) jobCounts[job.outcome] = (jobCounts[job.outcome] ?? 0) + 1;
  const { passed, flaky, failed, errors, skipped, reused } = run.tests;
  const testCounts = { passed: passed - flaky, flaky, failed, error: errors, skipped, reused };
  const notes = run.notes.filter(Boolean);
  const unlistedTests = run.tests.total - allTests.length;
  if (unlistedTests > 0) notes.push(`${formatCount(unlistedTests, "test")} could not be listed here; see junit.xml.`);
  const themeButton = element("button.align-end", { click: switchTheme }, "Light / dark");
  const content = [
    element("div.flex-row", {}, badge(run.outcome), element("h1", {}, headline()), themeButton),
    runFacts(),
    element("div.totals", {}, outcomeMeter("job", jobCounts), outcomeMeter("test", testCounts), coverageMeter()),
    ...notes.map(noteParagraph),
    jobNotes.length > 0 && paginatedStack(jobNotes, noteParagraph, 3),
  ];
  return element("header", { "data-outcome": run.outcome }, element("div.page-column.stack", {}, content));
}

// Switch between the light and the dark theme. Until the first switch, the page follows the system's preference.
function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

const sectionLinks = element("div.flex-row", {});
const searchStatus = element("p", { id: "search-status", role: "status" });
const sectionContainer = element("div", {});
const searchBox = element("input.align-end", {
  type: "search",
  placeholder: "Search tests, jobs, messages, logs ( / )",
  "aria-label": "Search",
  spellcheck: false,
  input: renderSections,
});

// Rebuild the sections and their links for the text in the search box. A section without matches is left out.
function renderSections() {
  const search = createSearch(searchBox.value);
  const links = [];
  const sections = [];
  for (const { id, title, build } of SECTIONS) {
    const { total, content } = build(search);
    if (total === 0) continue;
    const label = () => [title, " ", element("span.faint", {}, formatNumber(total))];
    links.push(element("a", { href: `#${id}` }, label()));
    sections.push(element("section", { id }, element("h2", {}, label()), content));
  }
  sectionLinks.replaceChildren(...links);
  sectionContainer.replaceChildren(...sections);
  searchStatus.textContent = search.isActive && sections.length === 0 ? `Nothing matches "${searchBox.value}".` : "";
}

// This is the text that the URL last put into the search box.
let queryFromUrl = null;

// Search for the job that a URL fragment such as #job=main/unit names.
// Going back to the URL without a fragment clears that search, unless the reader has changed it since.
function applyUrlFragment() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  if (parameters.has("trials")) return showTrials(parameters.get("trials"), Number(parameters.get("trial")));
  const jobId = parameters.get("job");
  const wentBack = !location.hash && searchBox.value === queryFromUrl;
  if (jobId === null && !wentBack) return;
  queryFromUrl = jobId ?? "";
  searchBox.value = queryFromUrl;
  renderSections();
  searchBox.focus();
}

// Show a job's trials and move to them, for a URL fragment such as #trials=evals/rename&trial=3.
function showTrials(jobId, trialNumber) {
  const job = jobsById.get(jobId);
  if (!job) return;
  Object.assign(selection, { job, trialNumber });
  const searchHidesJob = jobsById.has(searchBox.value) || !matchesJobOrTrial(job, createSearch(searchBox.value));
  if (searchHidesJob) searchBox.value = "";
  renderSections();
  const card = document.querySelector(".selected-job");
  card?.scrollIntoView();
  card?.focus({ preventScroll: true });
}

function focusSearchOnSlash(event) {
  if (event.key !== "/" || event.target === searchBox || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  searchBox.focus();
  searchBox.select();
}

addEventListener("hashchange", applyUrlFragment);
addEventListener("keydown", focusSearchOnSlash);

document.title = `${run.outcome} · ${headline()} · Lanes`;
const navigationBar = element("nav", {}, element("div.page-column.flex-row", {}, sectionLinks, searchBox));
document.body.append(pageHeader(), navigationBar, element("main.page-column", {}, searchStatus, sectionContainer));
// The head of the grid of evals sticks below the navigation bar, which is higher when its links wrap.
const noteBarHeight = () => document.body.style.setProperty("--bar-height", `${navigationBar.offsetHeight}px`);
new ResizeObserver(noteBarHeight).observe(navigationBar);
renderSections();
applyUrlFragment();
