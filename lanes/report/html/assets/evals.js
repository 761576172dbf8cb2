// Shows the grid of scenarios and vendors with the chosen job below it, and the comparison with the baseline.

const [evalGrid = { columns: [], rows: [] }] = readEmbedded("evals");
const evalRows = evalGrid.rows.map(({ scenario, jobs }) => ({ scenario, jobs: jobs.map((id) => jobsById.get(id)) }));
const gridJobs = new Set(evalRows.flatMap((row) => row.jobs).filter(Boolean));
const hasSeveralLanes = new Set(evalRows.map((row) => row.scenario.lane)).size > 1;

// Show the scenarios of which a job or a trial matches the search, and the trials of one of those jobs.
function evalSection(search) {
  const matches = [...gridJobs].filter((job) => matchesJobOrTrial(job, search));
  if (matches.length === 0) return { total: 0 };
  const shownJob = chooseJob(matches, search);
  const rows = evalRows.filter((row) => row.jobs.some((job) => matches.includes(job)));
  const body = element("tbody", {});
  const pageSize = Math.max(30, rows.findIndex((row) => row.jobs.includes(shownJob)) + 1);
  const moreButton = paginate(body, rows, (row) => scenarioRow(row, shownJob), pageSize);
  const table = element("table", {}, evalGridHead(), body, rows.length > 1 && totalsRow(rows));
  const grid = element("div.card.eval-grid.scroll-x", {}, table, moreButton);
  const hasRates = matches.some((job) => job.rate);
  const content = element("div.stack", {}, grid, hasRates && gridLegend(), selectedJobCard(shownJob, search));
  return { total: matches.length, content };
}

// Return the job that the search names or the reader has chosen, or else the one that most needs a look.
function chooseJob(jobs, search) {
  const chosen = jobs.find((job) => job.id === search.query) ?? jobs.find((job) => job === selection.job);
  const gotWorse = (job) => job.change?.verdict === "worse";
  const shareOf = ({ rate }) => (rate?.completed ? rate.passed / rate.completed : 1);
  return chosen ?? jobs.toSorted((a, b) => gotWorse(b) - gotWorse(a) || worstFirst(a, b) || shareOf(a) - shareOf(b))[0];
}

function evalGridHead() {
  const heading = ({ vendor, model }) => [vendor, model && element("span.faint", {}, ` ${model}`)];
  return tableHead(["Scenario", ...evalGrid.columns.map(heading)]);
}

function scenarioRow({ scenario, jobs }, shownJob) {
  const { lane, name, values } = scenario;
  const title = [(hasSeveralLanes || !name) && lane, name].filter(Boolean).join("/") || "agent";
  const heading = element("th", { scope: "row" }, title, values.map((value) => element("div.faint", {}, value)));
  const cells = jobs.map((job, index) => gridColumnCell(index, job && evalCell(job, job === shownJob)));
  return element("tr", {}, heading, cells);
}

// Return a table cell that knows its column's name. A narrow screen shows that name in place of the table's head.
function gridColumnCell(index, ...content) {
  const { vendor, model } = evalGrid.columns[index];
  return element("td", { "data-column": `${vendor} ${model}`.trim() }, ...content);
}

function evalCell(job, isShown) {
  const { rate, trials, change } = job;
  const hasRate = rate?.completed > 0;
  const figures = hasRate && [element("strong.percent", {}, rate.percent), ` ${rate.passed}/${rate.completed} `];
  const details = [hasRate && `CI ${rate.interval}`, trials?.inconclusive > 0 && `${trials.inconclusive} inconclusive`];
  const content = [
    element("span.cell-head", {}, figures, badge(job.outcome)),
    hasRate && rateBar(rate, job.pass_rate),
    element("span.faint", {}, details.filter(Boolean).join(" · ")),
    element("span.faint", {}, describeUsage(trials ? job.trial_results : [job])),
    change && change.verdict !== "same" && element("span", {}, changeBadge(change)),
  ];
  const attributes = { "data-outcome": job.outcome, "aria-current": isShown, title: `${job.id}\n${job.reason}`.trim() };
  return linkToTrials("a.eval-cell", job, attributes, content);
}

// Return the table's last row, with each column's passed and completed trials. A job that ran once is one trial.
// It has no confidence interval, because the trials of different scenarios do not share one rate.
function totalsRow(rows) {
  const cells = evalGrid.columns.map((_, index) => {
    const jobs = rows.map((row) => row.jobs[index]).filter(Boolean);
    const passed = sumOf(jobs, (job) => job.rate?.passed ?? hasPassed(job));
    const completed = sumOf(jobs, (job) => job.rate?.completed ?? hasCompleted(job));
    const tokens = formatTokens(sumOf(jobs, tokensOf));
    const usage = [tokens && `${tokens} tokens`, describeTotalCost(jobs)].filter(Boolean).join(" · ");
    const rate = completed > 0 && `${passed}/${completed} trials passed`;
    return gridColumnCell(index, rate, element("div.faint", {}, usage));
  });
  return element("tfoot", {}, element("tr", {}, element("th", { scope: "row" }, "Total"), cells));
}

function gridLegend() {
  const text =
    "Dot: the pass rate. Band: its 95% confidence interval (CI). Line: the rate that is needed. " +
    "Inconclusive trials count neither way. Tokens, cost and time are per completed trial.";
  return element("p.faint.grid-legend", {}, text);
}

function selectedJobCard(job, search) {
  function returnToGrid() {
    const cell = document.querySelector('.eval-cell[aria-current="true"]');
    cell.scrollIntoView({ block: "center" });
    cell.focus({ preventScroll: true });
  }
  const backButton = element("button.align-end", { click: returnToGrid }, "↑ Grid");
  const heading = element("div.flex-row", {}, badge(job.outcome), element("h3.name", {}, job.id), backButton);
  const kind = gridJobs.has(selection.job) ? ".selected-job" : "";
  const attributes = { "data-outcome": job.outcome, tabindex: -1, role: "group", "aria-label": job.id };
  return element(`div.card.padded.stack.eval-job${kind}`, attributes, heading, jobTrials(job, search));
}

// List how each job differs from the baseline, with those that got worse first.
function baselineSection(search) {
  const order = Object.keys(CHANGES);
  const isMatch = (change) => search.matchesText(change.id, CHANGES[change.verdict][1], ...change.lines);
  const changes = (run.baseline?.jobs ?? []).filter(isMatch);
  changes.sort((a, b) => order.indexOf(a.verdict) - order.indexOf(b.verdict));
  return { total: changes.length, content: paginatedCard(changes, changeRow, 10) };
}

function changeRow(change) {
  const job = jobsById.get(change.id);
  let name = element("span.name", {}, change.id);
  if (job?.trial_results.length > 0) name = linkToTrials("a.name", job, {}, job.id);
  else if (job) name = element("a.name", { href: jobUrl(job) }, job.id);
  return plainRow("job-change", [changeBadge(change), name, changeLines(change)]);
}
