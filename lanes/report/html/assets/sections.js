// Builds the sections of the page. Each `...Section` function takes the current search and returns
// `{ total, content }`: the number of matching items, and the element that shows them.

// List the run's problems and audit failures, then the causes that jobs share, then the jobs that failed or were flaky.
function failuresSection(search) {
  const problems = runProblems().filter(({ text, testNames }) => search.matchesText(text, testNames.join("\n")));
  const failures = [];
  for (const job of allJobs) {
    const neverRan = job.started == null && ["blocked", "cancelled"].includes(job.outcome);
    if (!needsAttention(job) || neverRan) continue;
    const cases = job.cases.filter((test) => needsAttention(test) && search.matchesTest(test));
    if (cases.length > 0 || search.matchesJob(job)) failures.push({ job, cases });
  }
  // Jobs that are allowed to fail come last.
  failures.sort((a, b) => a.job.allow_failure - b.job.allow_failure || worstFirst(a.job, b.job));
  const cards = problems.map(problemCard);
  cards.push(sharedCausesCard(failures.flatMap(({ cases }) => cases)));
  if (failures.length > 0) cards.push(paginatedStack(failures, failureCard, 10));
  return { total: problems.length + failures.length, content: element("div.stack", {}, cards) };
}

// Return the run's problems, a missed coverage threshold and audit failures, each as its text and its tests' names.
function runProblems() {
  const problems = [...run.problems, ...(coverage?.failures ?? [])].map((text) => ({ text, testNames: [] }));
  const { missing, duplicated } = run.audit;
  if (missing.length > 0) {
    problems.push({ text: `${formatCount(missing.length, "test")} did not report`, testNames: missing });
  }
  if (duplicated.length > 0) {
    problems.push({ text: `${formatCount(duplicated.length, "test")} ran more than once`, testNames: duplicated });
  }
  return problems;
}

function problemCard({ text, testNames }) {
  const content = [element("p.prose", {}, text), testNames.length > 0 && textBlock(testNames.join("\n"))];
  return element("div.card.padded.stack", { "data-outcome": "error" }, content);
}

function failureCard({ job, cases }, index) {
  const cells = [
    badge(job.outcome),
    element("span.name", {}, job.id),
    element("span.prose", {}, job.reason),
    element("span.number", {}, describeJob(job, formatDuration(job.seconds))),
  ];
  const row = expandableRow("failure", cells, () => jobEvidence(job, cases), index < 3);
  return element("div.card", { "data-outcome": job.outcome }, row);
}

// Return a text such as "allowed to fail · 2 attempts · 3s", which ends with `lastPart` if that is not empty.
function describeJob(job, lastPart) {
  const parts = [];
  if (job.allow_failure && isRed(job)) parts.push("allowed to fail");
  if (job.attempts > 1) parts.push(formatCount(job.attempts, "attempt"));
  if (lastPart) parts.push(lastPart);
  return parts.join(" · ");
}

// Show a matrix job's table of outcomes if the search matches one of its cells, or a test that differs between them.
function gridSection(search) {
  function isMatch(grid) {
    const jobIds = grid.rows.flatMap(([, rowJobIds]) => rowJobIds).filter(Boolean);
    if (jobIds.some((id) => search.matchesJob(jobsById.get(id)))) return true;
    return grid.differences.some(({ test }) => search.matchesText(test));
  }
  const matches = grids.filter(isMatch);
  return { total: matches.length, content: paginatedStack(matches, gridCard, 10) };
}

function gridCard(grid) {
  const body = element("tbody", {});
  const moreButton = paginate(body, grid.rows, gridRow, 25);
  const caption = element("caption.name", {}, grid.job);
  const table = element("table", {}, caption, tableHead([grid.corner, ...grid.columns]), body);
  const differences = grid.difference_count > 0 && differenceList(grid);
  return element("div.card.grid", {}, element("div.scroll-x", {}, table, moreButton), differences);
}

function gridRow([label, jobIds]) {
  const cells = jobIds.map((id) => gridCell(jobsById.get(id)));
  return element("tr", {}, element("th", { scope: "row" }, label), cells);
}

// Return a table cell that links to the job, or an empty one where the matrix has no such job.
function gridCell(job) {
  if (!job) return element("td", {});
  return element("td", {}, element("a", { href: jobUrl(job), title: job.reason || job.id }, badge(job.outcome)));
}

// Return the list of tests whose status differs between the cells of a grid.
function differenceList(grid) {
  const heading = element("h3", {}, `${formatCount(grid.difference_count, "test")} with different results`);
  const list = element("div", {}, heading);
  return element("div", {}, list, paginate(list, grid.differences, differenceRow, 5));
}

function differenceRow({ test, cells }) {
  const statuses = Object.entries(cells).map(([status, labels]) =>
    element("span.faint", {}, badge(status), ` ${labels.join(", ")}`),
  );
  return element("div.row.padded", {}, element("p.name", {}, test), element("p.flex-row", {}, statuses));
}

// Return the URL fragment that makes the page show this job. page.js reads it.
const jobUrl = (job) => `#${new URLSearchParams({ job: job.id })}`;

// List the jobs in the order in which they started, each with a bar that shows when it ran.
function timelineSection(search) {
  const startedJobs = allJobs.filter((job) => job.started != null);
  const start = startedJobs.reduce((earliest, job) => Math.min(earliest, job.started), Infinity);
  const totalSeconds = startedJobs.reduce((longest, job) => Math.max(longest, jobEndTime(job) - start), 0);
  const toPercent = (seconds) => `${(100 * seconds) / (totalSeconds || 1)}%`;
  const matches = allJobs.filter(search.matchesJob);
  matches.sort((a, b) => (a.started ?? Number.MAX_VALUE) - (b.started ?? Number.MAX_VALUE));

  // Return the job's duration and bar, or else the reason why it never started.
  function timingCells(job) {
    if (job.started == null) {
      return [element("span.number", {}), element("span.faint.clipped.wide-only", {}, job.reason)];
    }
    const bar = element("span.bar", { "data-outcome": job.outcome });
    bar.style.left = toPercent(job.started - start);
    bar.style.width = toPercent(jobEndTime(job) - job.started);
    return [element("span.number", {}, formatDuration(job.seconds)), element("span.track", {}, bar)];
  }

  function jobRow(job) {
    let testCount = job.tests.total > 0 ? formatCount(job.tests.total, "test") : "";
    if (job.tests.reused > 0) testCount += ` (${formatNumber(job.tests.reused)} reused)`;
    const cells = [
      badge(job.outcome),
      element("span.name", {}, job.id),
      element("span.faint.clipped.wide-only", {}, describeJob(job, testCount)),
      ...timingCells(job),
    ];
    const buildBody = () => [job.reason && element("p.prose", {}, job.reason), ...jobEvidence(job, job.cases)];
    // The job that the search singles out is expanded, unless the failures section already shows it.
    const isSingledOut = job.id === search.query || (search.isActive && matches.length === 1);
    return expandableRow("job", cells, buildBody, isSingledOut && !needsAttention(job));
  }

  const axis = totalSeconds > 0 && timeAxis(totalSeconds);
  return { total: matches.length, content: paginatedCard(matches, jobRow, 50, axis) };
}

// Return when a job ended, but no later than the end of the run.
// A merged job's seconds are the sum over its shards, which ran side by side, so they can exceed the run's.
function jobEndTime(job) {
  const runEnd = Math.max(job.started, run.started + run.seconds);
  return Math.min(job.started + job.seconds, runEnd);
}

function timeAxis(totalSeconds) {
  const labels = ["0", formatDuration(totalSeconds / 2), formatDuration(totalSeconds)];
  const track = element("span.track", {}, labels.map((text) => element("span", {}, text)));
  return element("div.time-axis.cells", { "aria-hidden": true }, track);
}

// The reader's filter and sort order are kept here, so that they survive a change of the search.
const testListState = { filter: "all", slowestFirst: false };

// Return whether a test belongs under a filter button, which is named after an outcome or one of these three.
function passesFilter(test, filter) {
  if (filter === "reused") return test.reused;
  if (filter === "ran now") return !test.reused;
  return filter === "all" || filter === test.outcome;
}

// List the matching tests, with buttons that filter them by outcome or reuse, and sort them by duration.
function testSection(search) {
  const matches = allTests.filter(search.matchesTest);
  const counts = { all: matches.length };
  for (const test of matches) counts[test.outcome] = (counts[test.outcome] ?? 0) + 1;
  const reused = matches.filter((test) => test.reused).length;
  if (reused > 0) counts.reused = reused;
  if (reused > 0 && reused < matches.length) counts["ran now"] = matches.length - reused;
  if (!counts[testListState.filter]) testListState.filter = "all";

  const list = element("div", {});
  const filterButtons = new Map();
  for (const [filter, total] of Object.entries(counts)) {
    const button = element("button", { click: () => updateList({ filter }) }, `${filter} ${formatNumber(total)}`);
    filterButtons.set(filter, button);
  }
  const toggleOrder = () => updateList({ slowestFirst: !testListState.slowestFirst });
  const orderButton = element("button", { click: toggleOrder }, "slowest first");

  function updateList(stateChanges = {}) {
    Object.assign(testListState, stateChanges);
    const shown = matches.filter((test) => passesFilter(test, testListState.filter));
    if (testListState.slowestFirst) shown.sort((a, b) => b.seconds - a.seconds);
    list.replaceChildren(paginatedCard(shown, (test) => testRow(test), 15));
    for (const [filter, button] of filterButtons) button.ariaPressed = testListState.filter === filter;
    orderButton.ariaPressed = testListState.slowestFirst;
  }

  updateList();
  const buttons = [...filterButtons.values(), element("span.align-end", {}, orderButton)];
  const toolbar = element("div.flex-row.test-filters", {}, buttons);
  return { total: matches.length, content: element("div", {}, toolbar, list) };
}

// List the artifacts of all jobs, each with its size and digest.
function artifactSection(search) {
  const matches = [];
  for (const job of allJobs) {
    for (const file of job.artifacts) {
      if (search.matchesText(job.id, file.path, file.sha256)) matches.push({ job, file });
    }
  }
  const cellsOf = ({ job, file }) => [
    fileLink(job, `artifacts/${file.path}`, file.path),
    element("a.faint", { href: jobUrl(job) }, job.id),
    ...sizeAndDigestCells(file),
  ];
  return { total: matches.length, content: paginatedTable(["File", "Job", "Size", "SHA-256"], matches, cellsOf) };
}
